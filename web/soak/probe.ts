/** The memory of a model's worker. */

export type Probe = ReturnType<typeof watchWorker>;

/** Runs in the worker, so it uses nothing from outside itself. A buffer lives until it is destroyed or collected. */
export function watchWorker() {
  const made = new Set<WeakRef<GPUBuffer>>();
  const destroyed = new WeakSet<GPUBuffer>();
  const [{ createBuffer }, { destroy }] = [GPUDevice.prototype, GPUBuffer.prototype];
  GPUDevice.prototype.createBuffer = function (this: GPUDevice, descriptor) {
    const buffer = createBuffer.call(this, descriptor);
    made.add(new WeakRef(buffer));
    return buffer;
  };
  GPUBuffer.prototype.destroy = function (this: GPUBuffer) {
    destroyed.add(this);
    return destroy.call(this);
  };

  function liveBytes(): number {
    let bytes = 0;
    for (const reference of made) {
      const buffer = reference.deref();
      if (buffer && !destroyed.has(buffer)) bytes += buffer.size;
      else made.delete(reference);
    }
    return bytes;
  }

  async function measure() {
    const uncollected_bytes = liveBytes();
    if (!globalThis.gc) throw new Error("Chromium was started without --expose-gc");
    // In a task of its own, since this one keeps alive whatever it has looked at.
    await globalThis.gc({ type: "major", execution: "async" });
    const buffer_bytes = liveBytes();
    // Initialising again gives the running module's exports.
    const { default: init } = await import(new URL("wasm/ocellus.js", location.href).href);
    const heap_bytes: number = (await init()).memory.buffer.byteLength;
    return { heap_bytes, buffers: made.size, buffer_bytes, uncollected_bytes };
  }

  return { measure };
}
