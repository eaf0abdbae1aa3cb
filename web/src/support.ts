/** Whether this browser can run Ocellus. */

import type { Support, UnsupportedCode } from "./types.js";

const BROWSERS = "Open this page in a current Chrome or Edge, or another browser with WebGPU.";

const REASONS: Record<UnsupportedCode, string> = {
  no_worker: "Ocellus runs in a browser, and there are no Web Workers here. On a server, use the ocellus program.",
  no_wasm: "This browser has WebAssembly turned off. Turn it on for this site, or leave its lockdown mode.",
  insecure_context: "WebGPU works only on secure pages. Open this page over https, or from localhost.",
  no_webgpu: `This browser has no WebGPU. ${BROWSERS}`,
  no_adapter:
    "This browser has WebGPU but offers no device. Turn on graphics acceleration in its settings. " +
    "On Linux, or without a GPU, start Chrome with --enable-unsafe-webgpu.",
  no_timestamp_query: `This browser's WebGPU lacks the feature timestamp-query. ${BROWSERS}`,
};

function unsupported(code: UnsupportedCode): Support {
  return { supported: false, code, reason: REASONS[code] };
}

/** Says whether this browser can run a model, and if not, why. It downloads nothing and never fails. */
export async function checkSupport(): Promise<Support> {
  if (typeof Worker === "undefined") return unsupported("no_worker");
  if (typeof WebAssembly === "undefined") return unsupported("no_wasm");
  if (!globalThis.isSecureContext) return unsupported("insecure_context");
  if (!navigator.gpu) return unsupported("no_webgpu");
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" }).catch(() => null);
  if (!adapter) return unsupported("no_adapter");
  if (!adapter.features.has("timestamp-query")) return unsupported("no_timestamp_query");

  const { description, vendor, architecture, isFallbackAdapter }: Partial<GPUAdapterInfo> = adapter.info ?? {};
  const device = description || [vendor, architecture].filter(Boolean).join(" ") || "WebGPU";
  return { supported: true, device, software: isFallbackAdapter || /swiftshader|llvmpipe/i.test(device) };
}
