/** The page's side of the service worker. Without one the page works as ever, but only online. */

let registered: Promise<ServiceWorkerRegistration | undefined> | undefined;

export function keepPage(): void {
  registered = navigator.serviceWorker?.register("service-worker.js").catch(() => undefined);
}

/** Has the wasm module kept too, in case it was fetched before the service worker took over. */
export async function keepRuntime(): Promise<void> {
  const registration = await registered;
  (registration?.installing ?? registration?.waiting ?? registration?.active)?.postMessage("keep");
}
