/** onnxruntime-web: installing it, writing its graphs, and finding its fastest settings. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Chromium } from "./chromium.js";
import { type Lengths, prepare, type Work } from "./peer-tab.js";

export const VERSION = "1.31.1";

/** Its two WebGPU providers: the one compiled from C++, and the older one written in JavaScript. */
const PROVIDERS = {
  native: { script: "ort.jspi.bundle.min.mjs", wasm: "ort-wasm-simd-threaded.jspi.wasm" },
  jsep: { script: "ort.bundle.min.mjs", wasm: "ort-wasm-simd-threaded.jsep.wasm" },
};

/** The provider, and flags of tests/peers/to_onnx.py. */
export interface Settings {
  provider: keyof typeof PROVIDERS;
  floats: "float32" | "float16";
  weights: "float" | "int4" | "int4-int8";
  attention: "fused" | "plain";
}

/** What the peer runs, and where its files go. */
export interface PeerSetup extends Lengths {
  python: string;
  /** Kept between runs, and served as `/onnxruntime-web/`. */
  folder: string;
  text_model: string;
  vision_model: string;
  tower_layers: number;
}

/** A miniature is one layer with less around it. One layer at its full size has every shader of the whole. */
type Size = "miniature" | "layer" | "whole";

export function describe({ provider, floats, weights, attention }: Settings): string {
  const products = { float: floats, int4: `4 bits by ${floats}`, "int4-int8": `4 bits by 8, ${floats}` }[weights];
  return `${provider} provider, ${products}, ${attention} attention`;
}

function* candidates(work: Work, hasFloat16: boolean): Generator<Settings> {
  for (const provider of ["native", "jsep"] as const) {
    for (const floats of hasFloat16 ? (["float32", "float16"] as const) : (["float32"] as const)) {
      for (const weights of ["float", "int4", "int4-int8"] as const) {
        // The older provider has no 8-bit products.
        if (provider === "jsep" && weights === "int4-int8") continue;
        yield { provider, floats, weights, attention: "fused" };
        if (work === "tile") yield { provider, floats, weights, attention: "plain" };
      }
    }
  }
}

function run(program: string, ...words: string[]): void {
  execFileSync(program, words, { stdio: ["ignore", process.stderr, process.stderr] });
}

export class Peer {
  readonly #chromium: Chromium;
  readonly #setup: PeerSetup;

  /** Installs the package if the folder lacks it. */
  constructor(chromium: Chromium, setup: PeerSetup) {
    [this.#chromium, this.#setup] = [chromium, setup];
    const installed = join(setup.folder, VERSION);
    if (existsSync(join(installed, "jsep.js"))) return;
    assert.ok(process.env.npm_execpath, "run this through npm");
    const flags = ["--prefix", installed, "--ignore-scripts", "--no-audit", "--no-fund"];
    run(process.execPath, process.env.npm_execpath, "install", ...flags, `onnxruntime-web@${VERSION}`);
    for (const [name, { script, wasm }] of Object.entries(PROVIDERS)) {
      const dist = join(installed, "node_modules/onnxruntime-web/dist");
      copyFileSync(join(dist, wasm), join(installed, `${name}.wasm`));
      copyFileSync(join(dist, script), join(installed, `${name}.js`));
    }
  }

  /** Ranks the settings on miniatures, once for each browser and device. */
  async fastestSettings(work: Work): Promise<Settings> {
    const { folder, prompt_tokens } = this.#setup;
    const file = join(folder, "fastest.json");
    const known: Record<string, Settings> = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {};
    const key = `${VERSION}, ${this.#chromium.name}, ${work}, ${prompt_tokens}`;
    known[key] ??= await this.#rank(work);
    writeFileSync(file, JSON.stringify(known, null, 2));
    return known[key];
  }

  /** Gives a function that does the work once and returns its milliseconds. The shaders are compiled by then. */
  async load(work: Work, settings: Settings): Promise<() => Promise<number>> {
    const page = await this.#chromium.newTab();
    // The sessions of a tab share their shaders.
    const layer = await page.evaluateHandle(prepare, this.#trial(work, settings, "layer"));
    await layer.evaluate((once) => once());
    const whole = await page.evaluateHandle(prepare, this.#trial(work, settings, "whole"));
    return () => whole.evaluate((once) => once());
  }

  async #rank(work: Work): Promise<Settings> {
    const ranked: { settings: Settings; ms: number }[] = [];
    for (const settings of candidates(work, this.#chromium.hasFloat16)) {
      const trial = this.#trial(work, settings, "miniature");
      const page = await this.#chromium.newTab();
      try {
        const miniature = await page.evaluateHandle(prepare, trial);
        // The first run compiles the shaders. A fast device gets more runs, since short ones are noisy.
        const ms = await miniature.evaluate(async (once) => {
          await once();
          const [times, start] = [[await once()], performance.now()];
          while (performance.now() - start + Math.min(...times) < 1000) times.push(await once());
          return Math.min(...times);
        });
        console.error(`onnxruntime-web, miniature ${work}: ${ms.toFixed(1)} ms with ${describe(settings)}`);
        ranked.push({ settings, ms });
      } catch (error) {
        console.error(`onnxruntime-web cannot do the ${work} with ${describe(settings)}: ${error}`);
      }
      await page.close();
    }
    const [fastest] = ranked.sort((one, other) => one.ms - other.ms);
    assert.ok(fastest, `onnxruntime-web cannot do the ${work} with any settings`);
    return fastest.settings;
  }

  /** Writes the graph if the folder lacks it. */
  #trial(work: Work, { provider, ...flags }: Settings, size: Size) {
    const { python, folder, text_model, vision_model, tower_layers, prompt_tokens, new_tokens } = this.#setup;
    const [part, model] = work === "tile" ? ["tower", vision_model] : ["decoder", text_model];
    const words = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
    if (size !== "whole" || work === "tile") words.push(`--layers=${size === "whole" ? tower_layers : 1}`);
    if (size === "miniature") words.push("--miniature");
    const name = `${part}${words.join("").replace(/\W+/g, "-")}.onnx`;
    if (!existsSync(join(folder, name))) run(python, "../tests/peers/to_onnx.py", model, join(folder, name), ...words);
    const [script, wasm] = [
      `/onnxruntime-web/${VERSION}/${provider}.js`,
      `/onnxruntime-web/${VERSION}/${provider}.wasm`,
    ];
    return { work, script, wasm, graph: `/onnxruntime-web/${name}`, prompt_tokens, new_tokens };
  }
}
