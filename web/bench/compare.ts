/** Times Ocellus and onnxruntime-web by turns. Every model stays loaded, and only one runs at a time. */

import assert from "node:assert/strict";
import type { Benchmark, Precision } from "ocellus";
import type { Chromium } from "./chromium.js";
import { loadOurs } from "./ours.js";
import { describe, Peer, type PeerSetup, VERSION } from "./peer.js";
import type { Work } from "./peer-tab.js";

export interface Comparison extends PeerSetup {
  runs: number;
  /** Where Ocellus finds the same models. */
  text_url: string;
  vision_url: string;
}

/** The milliseconds of each run. */
interface Row {
  work: Work;
  quantize: Precision;
  peer_settings: string;
  ours: number[];
  peer: number[];
}

/** One of our models, with the rows that one benchmark of it gives. */
interface Group {
  measure(): Promise<Benchmark>;
  rows: { row: Row; timePeer(): Promise<number> }[];
}

function milliseconds(work: Work, figures: Benchmark): number {
  if (work === "prefill") return (1000 * figures.prompt_tokens) / figures.prefill_tokens_per_s;
  if (work === "decode") return (1000 * figures.new_tokens) / figures.decode_tokens_per_s;
  return figures.image_ms ?? assert.fail("the model has no tower");
}

async function loadGroup(chromium: Chromium, job: Comparison, media: boolean, quantize: Precision): Promise<Group> {
  // Only the tower is timed of the vision model, and quantising the rest would slow its load.
  const benchmark = await (media
    ? loadOurs(chromium, job.vision_url, { quantize_towers: quantize })
    : loadOurs(chromium, job.text_url, { quantize }));
  const { prompt_tokens, new_tokens } = media ? { prompt_tokens: 1, new_tokens: 1 } : job;
  return { measure: () => benchmark({ prompt_tokens, new_tokens, runs: 1, media, counts: false }), rows: [] };
}

export async function compare(chromium: Chromium, job: Comparison) {
  const peer = new Peer(chromium, job);
  const [groups, rows] = [new Map<string, Group>(), [] as Row[]];
  for (const work of ["prefill", "decode", "tile"] as const) {
    const settings = await peer.fastestSettings(work);
    // Ocellus takes the precision that suits the peer.
    const [media, quantize] = [work === "tile", settings.weights === "float" ? "none" : "q4"] as const;
    console.error(`Loading both sides for the ${work}`);
    const key = `${media} ${quantize}`;
    const group = groups.get(key) ?? (await loadGroup(chromium, job, media, quantize));
    const row: Row = { work, quantize, peer_settings: describe(settings), ours: [], peer: [] };
    group.rows.push({ row, timePeer: await peer.load(work, settings) });
    groups.set(key, group);
    rows.push(row);
  }

  for (const group of groups.values()) {
    for (let run = 1; run <= job.runs; run++) {
      const figures = await group.measure();
      for (const { row, timePeer } of group.rows) {
        const [ours, theirs] = [milliseconds(row.work, figures), await timePeer()];
        row.ours.push(ours);
        row.peer.push(theirs);
        const times = `Ocellus ${ours.toFixed(0)} ms, onnxruntime-web ${theirs.toFixed(0)} ms`;
        console.error(`${row.work}, run ${run} of ${job.runs}: ${times}`);
      }
    }
  }
  return { browser: chromium.name, peer_version: VERSION, rows };
}
