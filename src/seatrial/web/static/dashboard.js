// Keys, and pages that keep themselves up to date. Everything works without either.

const all = (selector) => [...document.querySelectorAll(selector)];

function move(by) {
  const stops = all("[data-stop]");
  const at = stops.findIndex((stop) => stop.closest("li, tr, article")?.contains(document.activeElement));
  stops[Math.min(Math.max(at + by, 0), stops.length - 1)]?.focus();
}

// An answer's key goes to the first question that has none yet, or else to the one in focus.
function target(key) {
  const question = document.querySelector("fieldset:not(:has(:checked))") ?? document.activeElement.closest("fieldset");
  const bound = all("[data-key]").filter((element) => element.dataset.key === key);
  return bound.find((element) => [null, question].includes(element.closest("fieldset")));
}

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("textarea, select, input:not([type=radio])");
  if (isTyping && event.key === "Escape") event.target.blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "j" || event.key === "k") return move(event.key === "j" ? 1 : -1);
  const element = target(event.key);
  if (!element) return;
  event.preventDefault();
  element.focus();
  element.click();
});

// Only the parts that have changed are replaced, so that a form keeps what is being typed.
async function refresh() {
  const response = await fetch(location.href);
  if (response.status === 401 || response.status >= 500) return false;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const ids = (page) => [...page.querySelectorAll("main, [data-part]")].map((part) => part.id).join();
  const parts = ids(fresh) === ids(document) && fresh.body.dataset.live ? all("[data-part]") : all("main");
  const changed = parts.filter((part) => !part.isEqualNode(fresh.getElementById(part.id)));
  const focused = document.activeElement.getAttribute("href");
  for (const part of changed) part.replaceWith(fresh.getElementById(part.id));
  if (focused && document.activeElement === document.body) {
    all("main a").find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
  }
  document.title = fresh.title;
  document.body.dataset.live = fresh.body.dataset.live;
  return changed.length > 0;
}

async function stayLive() {
  for (let pause = 1000; document.body.dataset.live; ) {
    await new Promise((resume) => setTimeout(resume, pause));
    if (!document.hidden) pause = (await refresh().catch(() => false)) ? 1000 : Math.min(pause * 1.5, 5000);
  }
}

stayLive();
