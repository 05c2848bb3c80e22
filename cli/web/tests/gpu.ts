// For a trace.gz of the scene `late` in tests/gpu/scenes.c.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertShows, browse, choose, figuresIn, openView, press, report, row, saved } from "./harness";

const HEAP = "cuda0-managed";
const TRAFFIC = ["to_device_bytes", "to_host_bytes", "peer_bytes", "cpu_faults", "gpu_faults"];

await test("names and sites are ranked by a GPU's traffic", () =>
  browse(saved("gpu.html"), async (page) => {
    await choose(page, "Heap", HEAP);
    await openView(page, "Sites");
    const site = await figuresIn(row(page, "site_managed"));
    assertShows(site, report("--heap", HEAP).sites[0]);
    assert.deepEqual(TRAFFIC.filter((figure) => !site[figure]), []);

    await press(page, "Name");
    for (const name of report("--heap", HEAP, "--group-by", "name").sites) assertShows(await figuresIn(row(page, name.label)), name);
    for (const [title, first] of Object.entries({ "To the host": "first", "GPU faults": "second" })) {
      await page.locator("th").getByText(title).click();
      await page.locator("tbody tr").first().getByText(first, { exact: true }).waitFor();
    }
  }));
