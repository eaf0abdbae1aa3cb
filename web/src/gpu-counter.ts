/** Counts a worker's calls to WebGPU at the API itself. Outside a count, nothing is wrapped. */

export class GpuCounter {
  readonly #undo: (() => void)[] = [];
  #calls = none();

  start(): void {
    this.stop();
    this.#calls = none();
    this.#watch("dispatches", GPUComputePassEncoder.prototype, "dispatchWorkgroups", "dispatchWorkgroupsIndirect");
    this.#watch("submits", GPUQueue.prototype, "submit");
    this.#watch("buffers", GPUDevice.prototype, "createBuffer");
    this.#watch("bind_groups", GPUDevice.prototype, "createBindGroup");
    this.#watch("modules", GPUDevice.prototype, "createShaderModule");
    this.#watch("pipelines", GPUDevice.prototype, "createComputePipeline", "createComputePipelineAsync");
  }

  /** Gives Rust's `ApiCalls`. */
  stop(): Record<string, number> {
    for (const undo of this.#undo.splice(0)) undo();
    const { modules, pipelines, ...calls } = this.#calls;
    // A shader is a module and a pipeline, and either alone is compiled too.
    return { ...calls, shaders: Math.max(modules, pipelines) };
  }

  #watch<Name extends string>(
    count: keyof ReturnType<typeof none>,
    prototype: Record<NoInfer<Name>, CallableFunction>,
    ...names: Name[]
  ): void {
    const calls = this.#calls;
    for (const name of names) {
      const original = prototype[name];
      prototype[name] = function (this: unknown, ...given: unknown[]) {
        calls[count]++;
        return Reflect.apply(original, this, given);
      };
      this.#undo.push(() => {
        prototype[name] = original;
      });
    }
  }
}

function none() {
  return { dispatches: 0, submits: 0, buffers: 0, bind_groups: 0, modules: 0, pipelines: 0 };
}
