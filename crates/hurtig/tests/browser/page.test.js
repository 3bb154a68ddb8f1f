// The monitor's page, in headless Chromium, on a real job.

import assert from "node:assert/strict";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { after, before, describe, test } from "node:test";
import { eventually, launchBrowser, open, shows, startJob } from "./support.js";

const MARKUP = "<img/src=x/onerror=alert(1)><marquee>&amp;";
/** A `number` cannot hold it. */
const LARGE = "9007199254740993";
const NOON = Date.parse("2026-03-01T12:00:00Z");

const button = (within, name) => within.getByRole("button", { name, exact: true });
const table = (page, name) => page.getByRole("table", { name, exact: true });
const showTab = (page, name) => page.getByRole("tab", { name }).click();
/** Which one the page starts with depends on the concerns of that moment. */
const showOperator = (page, name) => page.locator(".graph").getByRole("button", { name }).click();
const state = (page) => page.getByRole("status");
const verdict = (page) => page.getByRole("region", { name: "Verdict" });

/** Waits for some more polls. */
function refreshes({ requests }, count) {
  const polls = () => requests.filter((url) => url.endsWith("/status?polling")).length;
  const wanted = polls() + count;
  return eventually(() => assert.ok(polls() >= wanted));
}

async function confirm(page, action, confirmation, fill) {
  await button(page, action).click();
  await fill?.(page.getByRole("dialog"));
  await button(page.getByRole("dialog"), confirmation).click();
}

describe("the page", { concurrency: true }, () => {
  let browser;
  before(async () => {
    browser = await launchBrowser();
  });
  after(() => browser.close());

  test("shows a job's figures and state exactly, and its names as text", async (t) => {
    const job = await startJob(t, {
      limits: `ada 95\n${MARKUP} ${LARGE}\n`,
      args: [
        ...["--name", `check${MARKUP}`, "-D", `pipeline.name=job${MARKUP}`],
        ...["--state-dir", "state", "--dead-letters", "dead", "-D", "s3.secret-key=hunter2"],
      ],
    });
    const view = await open(t, browser, job.url);
    const { page, response, requests, errors } = view;
    const panel = page.getByRole("tabpanel");
    await shows(state(page), "Running");
    await shows(page.locator("h1"), `job${MARKUP}`);

    await t.test("a failure, with its cause", async () => {
      job.feed([`fail${MARKUP} ${NOON} 1`]);
      await showTab(page, "Failures");
      await shows(panel, `no such account: fail${MARKUP}`);
      await shows(page.locator(".totals"), "Restarts 1");
      await showOperator(page, `check${MARKUP}`);
      await shows(panel, /In \S+ 1 record/);
    });

    await t.test("totals, the graph and an operator", async () => {
      const payments = Array.from({ length: 98 }, (_, index) => `ada ${NOON + index} 1`);
      job.feed([...payments, "nonsense", `${MARKUP} ${NOON + 5000} ${LARGE}`]);
      // The two limits are read again unless a checkpoint came before the failure.
      // The dead letter is not among the three alerts.
      const totals = [/Read \S+ 10[13] records/, /Written \S+ 3 records/, "Dead letters 1 "];
      await shows(page.locator(".totals"), ...totals);
      await shows(page.locator(".graph"), "hash", "broadcast", "Finished", "×2");
      await shows(panel, "3 keys in memory");
      const metrics = [
        "alerts level=high counter 3",
        "weight model gauge 0.25",
        /100 values median .* p99 [^a]*5,000 max/,
      ];
      await shows(table(page, "Metrics"), ...metrics);
      await shows(table(page, "Watermarks"), "Emitted 2026-03-01 12:00:03.999");
      assert.equal(await table(page, "Instances").locator("tbody tr").count(), 2);
      for (const name of ["Throughput", "Watermark lag"]) {
        await page
          .getByRole("figure", { name })
          .locator(".trace")
          .first()
          .waitFor({ state: "attached" });
      }
    });

    await t.test("a source's count, which is of records", async () => {
      await showOperator(page, "Input");
      await shows(panel, /Out \S+ 101 records/);
    });

    await t.test("accumulators, asked for only while they are shown", async () => {
      const asked = () => requests.filter((url) => /accumulators$|broadcast$/.test(url)).length;
      assert.equal(asked(), 0);
      await showTab(page, "Accumulators");
      await shows(panel, "payments 100", "largest 9,007,199,254,740,993", "median 1 ", "max 1,000");
      await shows(table(page, "accounts"), "ada 98", `${MARKUP} 1`);
      const bars = page.getByRole("img", { name: "Histogram amounts" }).locator("[title]");
      assert.equal(await bars.first().getAttribute("title"), "0 to 49: 99 times");
    });

    await t.test("rules and a key's state, with the focus kept", async () => {
      await page.keyboard.press("ArrowRight");
      await shows(table(page, "limits"), '"ada" 95', `"${MARKUP}" ${LARGE}`);
      const key = page.getByRole("textbox", { name: "Key" });
      await key.fill(MARKUP.slice(0, 9));
      await refreshes(view, 2);
      await page.keyboard.type(`${MARKUP.slice(9)}\n`);
      await shows(table(page, "State"), "total", LARGE);
      await shows(table(page, "Timers"), "event time 2026-03-01 12:01:00.000");
      await key.fill("nobody");
      await button(page, "Look up").click();
      await shows(panel, "no state and no timers");
    });

    await t.test("checkpoints and settings", async () => {
      await showTab(page, "Checkpoints");
      await shows(table(page, "Checkpoints"), "Completed");
      await shows(table(page, "State by operator"), `check${MARKUP}`);
      await showTab(page, "Configuration");
      await shows(panel, "s3.secret-key", `job${MARKUP}`);
      assert.doesNotMatch(await page.content(), /hunter2/);
    });

    await t.test("no markup from data, and no sideways scroll when narrow", async () => {
      await page.setViewportSize({ width: 380, height: 800 });
      for (const tab of await page.getByRole("tab").all()) {
        await tab.click();
        assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 380);
        assert.equal(await page.locator("marquee, [onerror]").count(), 0);
      }
    });

    assert.deepEqual(errors, []);
    assert.deepEqual(
      requests.filter((url) => !url.startsWith(`${job.url}/`)),
      [],
    );
    assert.match(
      response.headers()["content-security-policy"],
      /default-src 'none'.*frame-ancestors 'none'/,
    );
  });

  test("takes a savepoint and stops, with a token and behind a proxy's path", async (t) => {
    const job = await startJob(t, {
      args: [
        "--output",
        "out",
        "--state-dir",
        "state",
        "-D",
        "execution.checkpointing.savepoint-dir=saved",
      ],
      env: { HURTIG_WEB_TOKEN: "sesame" },
    });
    const proxy = http.createServer((request, response) => {
      const { url, method, headers } = request;
      if (!url.startsWith("/ops/job/")) return response.writeHead(404).end();
      const onward = http.request(job.url + url.slice("/ops/job".length), { method, headers });
      onward.on("response", (own) => own.pipe(response.writeHead(own.statusCode, own.headers)));
      request.pipe(onward.on("error", () => response.destroy()));
    });
    await new Promise((listening) => proxy.listen(0, "127.0.0.1", listening));
    t.after(() => proxy.close().closeAllConnections());
    const url = `http://127.0.0.1:${proxy.address().port}/ops/job/`;
    const { page } = await open(t, browser, url, {
      httpCredentials: { username: "", password: "sesame" },
    });
    const outcome = page.locator(".outcome");
    job.feed([`ada ${NOON} 1`]);
    await showOperator(page, "check limits");
    await shows(page.getByRole("tabpanel"), /In \S+ 1 record/);

    await confirm(page, "Cancel", "Back");
    await confirm(page, "Savepoint", "Take savepoint", (dialog) =>
      dialog.getByRole("textbox").fill("../outside"),
    );
    await shows(outcome, "No savepoint", "outside");
    await confirm(page, "Savepoint", "Take savepoint");
    await shows(outcome, "Savepoint taken");
    const [savepoint] = fs.readdirSync(path.join(job.folder, "saved"));
    await shows(outcome, `/saved/${savepoint}`);

    await confirm(page, "Stop", "Stop job", (dialog) => dialog.getByRole("checkbox").check());
    await shows(outcome, "Stopped", "/saved/");
    await shows(verdict(page), "Ended");
    assert.equal(await job.exit, 0);
    // Only a drain fires the timer.
    const output = fs.readdirSync(path.join(job.folder, "out"), {
      recursive: true,
      withFileTypes: true,
    });
    const texts = output
      .filter((own) => own.isFile())
      .map((own) => fs.readFileSync(path.join(own.parentPath, own.name), "utf8"));
    assert.match(texts.join(""), /audit ada/);
    assert.ok(await button(page, "Savepoint").isDisabled());
  });

  test("says when a job is stuck or silent, rests while hidden, and cancels", async (t) => {
    const job = await startJob(t, {});
    const { page, requests } = await open(t, browser, job.url);
    await shows(verdict(page), "Idle");
    job.feed([`wait ${NOON} 1`]);
    await shows(verdict(page), "Stuck", "check limits has not returned");
    await shows(page.locator(".graph"), "Stuck");

    fs.writeFileSync(path.join(job.folder, "go"), "");
    job.child.kill("SIGSTOP");
    await shows(state(page), "Unreachable");
    await shows(verdict(page), "No contact", "figures below are from");
    assert.ok(await button(page, "Cancel").isDisabled());
    job.child.kill("SIGCONT");
    await shows(state(page), "Running");

    const hide = (value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    };
    const polls = () => requests.filter((url) => url.endsWith("/status?polling")).length;
    await page.evaluate(hide, true);
    const before = polls();
    await page.waitForTimeout(3000);
    assert.ok(polls() <= before + 1, "at most one that was under way");
    await page.evaluate(hide, false);

    await confirm(page, "Cancel", "Cancel job");
    await shows(page.locator(".outcome"), "Cancel accepted");
    await job.exit;
    await shows(verdict(page), "Ended");
  });
});
