/** Watches a worker's GPU at the API itself, since the wasm module traps at some failures and hears of none while idle. */

import type { Failure } from "./protocol.js";

/** How long the news of a loss may come after the calls that fail of it. */
const GRACE_MS = 500;

const ADVICE = "update the graphics driver or the browser, or use the native program";

export class DeviceWatch {
  #lost: Promise<Failure> | undefined;
  #error: GPUError | undefined;

  /** Make it before the device is requested. */
  constructor(onLoss: (failure: Failure) => void) {
    if (typeof GPUAdapter === "undefined") return;
    const request = GPUAdapter.prototype.requestDevice;
    const watch = (device: GPUDevice) => {
      this.#error = undefined;
      device.addEventListener("uncapturederror", (event) => {
        this.#error ??= (event as GPUUncapturedErrorEvent).error;
      });
      this.#lost = device.lost.then(({ reason, message }) => ({
        code: "device_failed",
        message: `the GPU was lost (${message || reason}); load the model again, and if it recurs, ${ADVICE}`,
      }));
      void this.#lost.then(onLoss);
      return device;
    };
    GPUAdapter.prototype.requestDevice = function (this: GPUAdapter, descriptor?: GPUDeviceDescriptor) {
      return request.call(this, descriptor).then(watch);
    };
  }

  /** After any error, the module refuses all work on the device. */
  get hasFailed(): boolean {
    return this.#error !== undefined;
  }

  /** What has gone wrong with the GPU, if that is the cause of `symptom`. */
  async explain(symptom: Failure): Promise<Failure> {
    if (!this.#lost) return symptom;
    // WebGPU gives this for a valid shader that the driver cannot compile, and wgpu panics at it.
    if (this.#error instanceof GPUInternalError) {
      return { code: "shader_failed", message: `the GPU refused a shader (${this.#error.message}); ${ADVICE}` };
    }
    return Promise.race([this.#lost, new Promise<Failure>((resolve) => setTimeout(resolve, GRACE_MS, symptom))]);
  }
}
