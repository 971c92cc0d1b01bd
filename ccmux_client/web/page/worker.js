// Lets the installed page open with no connection, so that it can say so and show a draft.
// The network always comes first. Only the page's own files are kept, which `keepForOffline` in main.js does.

async function fromNetworkOrCache(request) {
  const response = await fetch(request).catch(() => Response.error());
  const unreachable = response.type === "error" || response.status >= 500; // a proxy answers 502
  return (unreachable && (await caches.match(request))) || response;
}

self.addEventListener("fetch", (event) => {
  if (!new URL(event.request.url).pathname.startsWith("/api/")) event.respondWith(fromNetworkOrCache(event.request));
});
