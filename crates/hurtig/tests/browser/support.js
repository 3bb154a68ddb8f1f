// A real job, and a browser that looks at it.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const PATIENCE = 60_000;

function build() {
  const command =
    "build --workspace --example browser_job --message-format=json-render-diagnostics";
  const options = { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"], maxBuffer: 1 << 26 };
  const messages = execFileSync("cargo", command.split(" "), options).trim().split("\n");
  return messages.map((line) => JSON.parse(line).executable).find(Boolean);
}

const binary = process.env.BROWSER_JOB ?? build();

export function launchBrowser() {
  const executablePath = process.env.PATH.split(path.delimiter)
    .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => path.join(folder, name)))
    .find(fs.existsSync);
  assert.ok(executablePath, "the test needs `chromium` on the PATH");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Starts the job on a watched folder, and ends it with the test. */
export async function startJob(t, { limits = "", args = [], env = {} }) {
  const folder = fs.mkdtempSync(path.join(tmpdir(), "hurtig-browser-"));
  fs.mkdirSync(path.join(folder, "in"));
  fs.writeFileSync(path.join(folder, "limits"), limits);
  const flags = "-p 2 --web 127.0.0.1:0 --input in --watch 100ms --limits limits".split(" ");
  const child = spawn(binary, [...flags, ...args], {
    cwd: folder,
    env: { ...process.env, HURTIG_WEB_TOKEN: "", ...env },
    stdio: ["ignore", "ignore", "pipe"],
  });
  const exit = once(child, "exit").then(([code]) => code);
  t.after(async () => {
    child.kill("SIGKILL");
    await exit;
    fs.rmSync(folder, { recursive: true });
  });

  let log = "";
  child.stderr.on("data", (text) => {
    log += text;
  });
  const announcement = /the monitor is at (\S+)\n/;
  await eventually(() => assert.match(log, announcement));

  let files = 0;
  const feed = (lines) => {
    fs.writeFileSync(path.join(folder, "next"), `${lines.join("\n")}\n`);
    fs.renameSync(path.join(folder, "next"), path.join(folder, "in", String(files++)));
  };
  return { url: log.match(announcement)[1], folder, child, exit, feed };
}

/** Opens the page, and notes its requests and all that the browser complains of. */
export async function open(t, browser, url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, ...options });
  t.after(() => page.close());
  page.setDefaultTimeout(PATIENCE);
  const seen = { requests: [], errors: [] };
  page.on("request", (request) => seen.requests.push(request.url()));
  page.on("pageerror", (error) => seen.errors.push(error.stack));
  page.on("console", (message) => seen.errors.push(message.text()));
  const response = await page.goto(url);
  return { page, response, ...seen };
}

export async function eventually(check) {
  for (const deadline = Date.now() + PATIENCE; ; await sleep(50)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Waits until what is visible in an element, with its spaces made single, has each of the parts. */
export function shows(locator, ...parts) {
  return eventually(async () => {
    const text = (await locator.allInnerTexts()).join(" ").replace(/\s+/g, " ");
    for (const part of parts) {
      assert.ok(part.test?.(text) ?? text.includes(part), `no "${part}" in: ${text}`);
    }
  });
}
