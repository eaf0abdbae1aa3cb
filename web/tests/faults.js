/** Faults of WebGPU. Each runs in a worker, as source, and changes the API there. */

export function noAdapter() {
  GPU.prototype.requestAdapter = async () => null;
}

export function lowLimits() {
  Object.defineProperty(GPUSupportedLimits.prototype, "maxComputeInvocationsPerWorkgroup", { value: 128 });
}

export function noTimestamps() {
  const { has } = GPUSupportedFeatures.prototype;
  GPUSupportedFeatures.prototype.has = function (name) {
    return name !== "timestamp-query" && has.call(this, name);
  };
}

export function corruptShaders() {
  const { createShaderModule } = GPUDevice.prototype;
  GPUDevice.prototype.createShaderModule = function (descriptor) {
    return createShaderModule.call(this, { ...descriptor, code: `${descriptor.code}\nnot WGSL` });
  };
}

/** A valid shader that the driver cannot compile. */
export function uncompilableShaders() {
  const { createComputePipeline } = GPUDevice.prototype;
  GPUDevice.prototype.createComputePipeline = function (descriptor) {
    const error = new GPUInternalError("too complex");
    setTimeout(() => this.dispatchEvent(new GPUUncapturedErrorEvent("uncapturederror", { error })));
    return createComputePipeline.call(this, descriptor);
  };
}

/** Each new storage buffer is useless, and an error says why. */
export function noMemory() {
  const { createBuffer } = GPUDevice.prototype;
  GPUDevice.prototype.createBuffer = function (descriptor) {
    const buffer = createBuffer.call(this, descriptor);
    if (descriptor.usage & GPUBufferUsage.STORAGE) {
      const error = new GPUOutOfMemoryError("no memory");
      queueMicrotask(() => this.dispatchEvent(new GPUUncapturedErrorEvent("uncapturederror", { error })));
      buffer.destroy();
    }
    return buffer;
  };
}

/** Destroys the device at its first use after some of an answer's text has gone to the page. */
export function lossInMidAnswer() {
  const [post, { createCommandEncoder }] = [postMessage, GPUDevice.prototype];
  let hasText = false;
  globalThis.postMessage = (message) => {
    hasText ||= message.event?.type === "text";
    post(message);
  };
  GPUDevice.prototype.createCommandEncoder = function (descriptor) {
    if (hasText) this.destroy();
    return createCommandEncoder.call(this, descriptor);
  };
}

/** From its next use, the device is the worker's `usedDevice`. */
export function exposeDevice() {
  const { createCommandEncoder } = GPUDevice.prototype;
  GPUDevice.prototype.createCommandEncoder = function (descriptor) {
    globalThis.usedDevice = this;
    return createCommandEncoder.call(this, descriptor);
  };
}

/** The workers that start during `work` have the fault. */
export async function withFault(page, fault, work) {
  const script = "**/ocellus/worker.js";
  await page.context().route(script, async (route) => {
    const response = await route.fetch();
    await route.fulfill({ contentType: "text/javascript", body: `(${fault})();\n${await response.text()}` });
  });
  try {
    return await work();
  } finally {
    await page.context().unroute(script);
  }
}
