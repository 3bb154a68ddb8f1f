// The page's arithmetic, which needs no browser.

import assert from "node:assert/strict";
import { test } from "node:test";
import { bytes, instant, rate, span } from "../../src/monitor/page/format.js";
import { distribution, entries } from "../../src/monitor/page/histogram.js";

test("a histogram's bins and percentiles are those of its values, written out", () => {
  let seed = 1;
  const random = (below) => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed % below;
  };
  for (let round = 0; round < 500; round++) {
    const offset = [0n, -500n, 2n ** 62n, -(2n ** 63n)][random(4)];
    const range = 10 ** random(8);
    const values = Array.from({ length: 1 + random(200) }, () => offset + BigInt(random(range)));
    const counts = {};
    for (const value of values) counts[value] = (counts[value] ?? 0) + 1;
    values.sort((a, b) => Number(a - b));

    const { bins, ...marks } = distribution(entries(counts));
    const rank = (percent) => values[Math.ceil((values.length * percent) / 100) - 1];
    assert.deepEqual(marks, {
      min: values[0],
      max: rank(100),
      median: rank(50),
      p95: rank(95),
      p99: rank(99),
    });
    assert.ok(bins.length <= 50);
    const binned = bins.flatMap(({ from, to, count }) => {
      const inside = values.filter((value) => from <= value && value <= to);
      assert.equal(count, inside.length);
      return inside;
    });
    assert.deepEqual(binned, values);
  }
  assert.equal(distribution(entries({ "007": 1, 7: 1 })), null);
  assert.deepEqual(entries([[[1, "a"], 2]]), [['[1, "a"]', 2]]);
});

test("figures at the edges of their ranges", () => {
  assert.deepEqual([0, 0.01, 2.34, 1234].map(rate), ["0/s", "<0.1/s", "2.3/s", "1.23K/s"]);
  assert.deepEqual([0, 999, 1500, -90_000].map(span), ["0 ms", "999 ms", "1.5 s", "-1.5 min"]);
  assert.deepEqual([0, 1023, 1536].map(bytes), ["0 B", "1,023 B", "1.5 KiB"]);
  assert.deepEqual([null, -1, JSON.parse("9223372036854775807"), 2n ** 63n - 2n].map(instant), [
    "none yet",
    "-1 ms",
    "end of time",
    "9,223,372,036,854,775,806 ms",
  ]);
});
