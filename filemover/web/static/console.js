// Keeps the parts of a page that are marked data-live up to date. Every page works without this.
"use strict";

const FIRST_PAUSE_SECONDS = 3;
const OFFLINE_PAUSE_SECONDS = 10;

async function fetchPage(address, headers = {}) {
  const response = await fetch(address, { headers, signal: AbortSignal.timeout(30000) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { response, page };
}

// A part is left alone while someone is copying from it, and the keyboard keeps its place.
function replacePart(part, fresh) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.containsNode(part, true);
  if (isSelected || part.innerHTML === fresh.innerHTML) return;
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const alike = () =>
    [...part.querySelectorAll("a, button")].filter(
      (each) => each.href === focused.href && each.formAction === focused.formAction,
    );
  const index = focused && alike().indexOf(focused);
  part.replaceChildren(...fresh.childNodes);
  if (focused) alike()[index]?.focus({ preventScroll: true });
}

async function refresh() {
  const { response, page } = await fetchPage(location.href, { "X-Refresh": "1" });
  if (response.status >= 500) throw new Error(response.statusText);
  // The session has ended, or what the page shows is gone. The server's own page says which.
  if (response.redirected || !response.ok) location.reload();
  document.title = page.title;
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh) replacePart(part, fresh);
  }
  return Number(response.headers.get("X-Refresh-After") ?? OFFLINE_PAUSE_SECONDS);
}

async function keepRefreshing() {
  const offline = document.getElementById("offline");
  for (let pause = FIRST_PAUSE_SECONDS; ; ) {
    await new Promise((resolve) => setTimeout(resolve, pause * 1000));
    if (document.hidden) {
      await new Promise((resolve) => addEventListener("visibilitychange", resolve, { once: true }));
    }
    try {
      pause = await refresh();
      offline.hidden = true;
    } catch {
      pause = OFFLINE_PAUSE_SECONDS;
      offline.hidden = false;
    }
  }
}

// A part that is slow to make holds a link to its own page, until that page has been fetched.
async function loadPart(part) {
  const fresh = (await fetchPage(part.dataset.from)).page.getElementById(part.id);
  if (fresh) part.replaceWith(fresh);
}

if (document.querySelector("main [data-live]")) keepRefreshing();
document.querySelectorAll("[data-from]").forEach(loadPart);
// A search that has found nothing yet goes on by itself.
document.querySelectorAll("a[data-follow]").forEach((link) => location.replace(link.href));
