// Takes the picture for the docs: a job that falls behind, because one key has half of its records.

import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { launchBrowser, open, shows, startJob } from "./support.js";

const SECONDS = 60;

test("the screenshot", async (t) => {
  const args = "--delay 400 --state-dir state -D execution.checkpointing.interval=5s".split(" ");
  const job = await startJob(t, { limits: "acme 100000\nshop-7 2000\n", args });
  for (let tick = 0; tick < 10 * SECONDS; tick++) {
    const account = (index) =>
      index % 2 ? "acme" : `shop-${Math.floor(Math.random() ** 3 * 400)}`;
    const payment = (_, index) => `${account(index)} ${Date.now()} ${1 + (index % 90)}`;
    job.feed(Array.from({ length: tick < 6 * SECONDS ? 120 : 400 }, payment));
    await sleep(100);
  }
  const browser = await launchBrowser();
  const { page } = await open(t, browser, job.url, { viewport: { width: 1400, height: 1300 } });
  t.after(() => browser.close());
  await shows(page.locator(".verdict"), "Bottleneck");
  const last = await page.getByRole("table", { name: "Instances" }).boundingBox();
  const clip = { x: 0, y: 0, width: 1400, height: last.y + last.height + 12 };
  await page.screenshot({ path: process.argv[2], clip });
});
