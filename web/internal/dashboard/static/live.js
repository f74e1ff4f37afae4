// Shows times in the viewer's zone, and refreshes the page. Every page works without it.
"use strict";

const absolute = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
const units = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];

function showTimes() {
  for (const time of document.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const seconds = (at - Date.now()) / 1000;
    const [unit, length] = units.find(([, length]) => Math.abs(seconds) >= 2 * length) ?? units.at(-1);
    time.dataset.relative = relative.format(Math.round(seconds / length), unit);
    if (!time.title) {
      time.title = time.dateTime;
      time.textContent = absolute.format(at);
    }
  }
}

// What the server last sent for each region, so that one that has not changed is left alone.
const sent = new Map([...document.querySelectorAll("[data-live]")].map((region) => [region.id, region.innerHTML]));

function replace(region, fresh) {
  const selection = getSelection();
  const isInUse = region.matches(":active") || (!selection.isCollapsed && selection.containsNode(region, true));
  if (isInUse || sent.get(region.id) === fresh.innerHTML) return;
  sent.set(region.id, fresh.innerHTML);

  // Focus follows its link. It never moves to another, which Enter would then open by surprise.
  const target = (control) => control.href ?? control.form?.action;
  const focused = region.contains(document.activeElement) && target(document.activeElement);
  region.replaceChildren(...fresh.childNodes);
  if (focused) {
    const same = [...region.querySelectorAll("a, button")].find((control) => target(control) === focused);
    region.tabIndex = -1;
    (same ?? region).focus({ preventScroll: true });
  }
}

// refresh returns how long to wait before the next time, or 0 to stop.
async function refresh() {
  // Not location.href, which fetch refuses if it has a password.
  const answer = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(10000) });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  for (const id of sent.keys()) {
    const fresh = page.getElementById(id);
    if (!fresh) throw new Error("another page came, such as a login");
    replace(document.getElementById(id), fresh);
  }
  return Number(page.body.dataset.refresh);
}

async function keepFresh(wait) {
  const [control, offline] = ["live", "offline"].map((id) => document.getElementById(id));
  control.hidden = false;
  while (wait > 0) {
    await new Promise((resolve) => setTimeout(resolve, wait));
    if (document.hidden || !control.control.checked) continue;
    try {
      wait = await refresh();
      offline.hidden = true;
    } catch {
      offline.hidden = false;
    }
    showTimes();
  }
}

document.getElementById("zone").textContent = absolute.resolvedOptions().timeZone;
showTimes();
setInterval(showTimes, 1000);
if (Number(document.body.dataset.refresh) > 0) keepFresh(Number(document.body.dataset.refresh));
