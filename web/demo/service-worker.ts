/** Keeps the page's own files for offline visits. Models are left to the package's store. */

/** The build gives these: the folder of this release, and the files in it. */
declare const RELEASE: string;
declare const FILES: string[];

/** The compiler has a page's globals, so these are the parts of a service worker's that are used. */
interface WorkerScope {
  registration: ServiceWorkerRegistration;
  clients: { claim(): Promise<void> };
  addEventListener(type: "install" | "activate" | "message", listener: (event: ExtendableEvent) => void): void;
  addEventListener(type: "fetch", listener: (event: FetchEvent) => void): void;
}

interface ExtendableEvent {
  waitUntil(work: Promise<unknown>): void;
}

interface FetchEvent extends ExtendableEvent {
  request: Request;
  respondWith(response: Promise<Response>): void;
}

const worker = self as unknown as WorkerScope;
const { scope } = worker.registration;

/** How long a silent server is waited for when there is a copy to show. */
const PATIENCE_MS = 4000;

/** Each release has a cache, named by its folder's URL. */
const OWN = scope + RELEASE;
const releaseOf = (url: string) => url.match(/^.*\/releases\/[0-9a-f]+\//)?.[0];
const isOurs = (release: string) => release.startsWith(`${scope}releases/`);
const isLarge = (url: string) => url.endsWith(".wasm");
/** The host of a single-page app answers for a file that is not yet uploaded with that page. */
const isFile = ({ status, headers }: Response) => status === 200 && !headers.get("Content-Type")?.includes("text/html");

async function releases(): Promise<string[]> {
  return (await caches.keys()).filter(isOurs);
}

async function keep(files: string[]): Promise<void> {
  const cache = await caches.open(OWN);
  const add = async (url: string) => {
    if (await cache.match(url)) return;
    const response = await fetch(url);
    if (!isFile(response)) throw new Error(`the server lacks ${url}`);
    await cache.put(url, response);
  };
  await Promise.all(files.map((file) => add(OWN + file)));
}

async function hasRunAModel(): Promise<boolean> {
  const kept = await Promise.all((await releases()).map(async (name) => (await caches.open(name)).keys()));
  return kept.flat().some(({ url }) => isLarge(url));
}

/** The wasm module waits for the first click, unless an older release had it and so worked offline. */
async function install(): Promise<void> {
  const page = await fetch(`${scope}index.html`, { cache: "no-cache" });
  const html = await page.text();
  if (!html.includes(RELEASE)) throw new Error("the server's page is of another release");
  await keep((await hasRunAModel()) ? FILES : FILES.filter((file) => !isLarge(file)));
  const cache = await caches.open(OWN);
  await cache.put(scope, new Response(html, { headers: page.headers }));
  await hostSettings().catch(() => undefined);
}

/** The browser activates a release only when no tab is using the one before. */
async function activate(): Promise<void> {
  for (const name of await releases()) if (name !== OWN) await caches.delete(name);
  await worker.clients.claim();
}

async function fromRelease(event: FetchEvent, release: string): Promise<Response> {
  const cache = await caches.open(release);
  const kept = await cache.match(event.request, { ignoreVary: true });
  if (kept) return kept;
  const response = await fetch(event.request);
  if (isFile(response)) event.waitUntil(cache.put(event.request, response.clone()));
  return response;
}

async function newestOrKept(request: Promise<Response>, key: string): Promise<Response> {
  const newest = request.catch(() => Response.error());
  const kept = await caches.match(key, { cacheName: OWN, ignoreVary: true });
  if (!kept) return newest;
  const late = new Promise<Response>((resolve) => setTimeout(resolve, PATIENCE_MS, kept));
  const response = await Promise.race([newest, late]);
  return response.type === "error" || response.status >= 500 ? kept : response;
}

async function hostSettings(): Promise<Response> {
  const response = await fetch(`${scope}host.json`, { cache: "no-cache" });
  if (response.ok) await (await caches.open(OWN)).put(`${scope}host.json`, response.clone());
  return response;
}

function answer(event: FetchEvent): Promise<Response> | undefined {
  const url = event.request.url.replace(/[?#].*/, "");
  const release = releaseOf(url);
  if (release && isOurs(release)) return fromRelease(event, release);
  if (url === `${scope}host.json`) return newestOrKept(hostSettings(), url);
  if (url !== scope && url !== `${scope}index.html`) return undefined;
  return newestOrKept(fetch(url, { cache: "no-cache", redirect: "manual" }), scope);
}

worker.addEventListener("install", (event) => event.waitUntil(install()));
worker.addEventListener("activate", (event) => event.waitUntil(activate()));
worker.addEventListener("message", (event) => event.waitUntil(keep(FILES)));
worker.addEventListener("fetch", (event) => {
  const response = event.request.method === "GET" ? answer(event) : undefined;
  if (response) event.respondWith(response);
});
