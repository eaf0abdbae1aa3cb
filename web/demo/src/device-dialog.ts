/** The device dialog: which GPU this is, and its self-test. */

import { type SelfTest, selfTest } from "ocellus";
import { copyButton } from "./copy-button.js";
import { byId, make } from "./dom.js";
import { messageOf } from "./format.js";
import { support } from "./session.js";
import { follow } from "./watched.js";

const SOFTWARE =
  "This is the processor standing in for a GPU, and is very slow. If this machine has a GPU, turn on graphics " +
  "acceleration in the browser's settings.";

const ui = {
  open: byId("open-device", HTMLButtonElement),
  dialog: byId("device", HTMLDialogElement),
  name: byId("device-name", HTMLElement),
  warning: byId("device-warning", HTMLElement),
  run: byId("self-test", HTMLButtonElement),
  status: byId("test-status", HTMLElement),
  progress: byId("test-progress", HTMLProgressElement),
  result: byId("test-result", HTMLElement),
  figures: byId("test-figures", HTMLElement),
  report: byId("test-report", HTMLElement),
};

const copy = copyButton("", "Copy the report", () => ui.report.textContent);

let running: AbortController | undefined;

function showReport(figures: [name: string, value: string][], failures: string[]): void {
  const facts = [["Device", ui.name.textContent], ["Browser", navigator.userAgent], ...figures];
  const lines = [...facts.map(([name, value]) => `${name}: ${value}`), ...failures.map((text) => `FAILED ${text}`)];
  ui.report.textContent = ["Ocellus self-test", ...lines].join("\n");
  ui.figures.replaceChildren(
    ...figures.map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value))),
  );
  ui.result.hidden = copy.hidden = false;
}

function showResult({ checks, speed }: SelfTest): void {
  const failures = checks.filter(({ failure }) => failure !== null).map(({ name, failure }) => `${name}: ${failure}`);
  const rounded = (value: number) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
  const figures: [string, string][] = [
    ["Checks passed", `${checks.length - failures.length} of ${checks.length}`],
    ["Reading weights", `${rounded(speed.weight_gigabytes_per_second)} GB/s`],
    ["Arithmetic", `${rounded(speed.gigaflops)} GFLOP/s`],
  ];
  showReport(figures, failures);
  ui.status.textContent =
    failures.length > 0
      ? "Some kernels are wrong on this device, so answers may be too. Please file an issue with this report."
      : "Every kernel is right on this device.";
}

async function run(): Promise<void> {
  running = new AbortController();
  const { signal } = running;
  ui.run.textContent = "Stop the self-test";
  ui.status.textContent = "Testing…";
  ui.result.hidden = copy.hidden = true;
  ui.progress.hidden = false;
  ui.progress.removeAttribute("value");
  try {
    showResult(
      await selfTest({
        signal,
        onProgress: ({ done, total }) => Object.assign(ui.progress, { max: total, value: done }),
      }),
    );
  } catch (error) {
    ui.status.textContent = signal.aborted ? "Stopped." : "The self-test could not finish.";
    if (!signal.aborted) showReport([], [messageOf(error)]);
  } finally {
    running = undefined;
    ui.progress.hidden = true;
    ui.run.textContent = "Run the self-test";
  }
}

export function setUpDeviceDialog(): void {
  copy.hidden = true;
  ui.run.before(copy);
  follow([support], () => {
    const found = support.value;
    if (!found) return;
    ui.name.textContent = found.supported ? found.device : "No usable GPU";
    ui.warning.textContent = found.supported ? (found.software && SOFTWARE) || "" : found.reason;
    ui.run.disabled = !found.supported;
  });
  ui.open.addEventListener("click", () => ui.dialog.showModal());
  ui.run.addEventListener("click", () => (running ? running.abort() : run()));
}
