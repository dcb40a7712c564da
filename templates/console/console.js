// Keeps the overview current. Every page also works without this script.
"use strict";

const INTERVAL_MS = 3000;

// A refresh would close a form that is being filled in, or drop a selection.
const isInUse = (live) => live.querySelector("details[open]") !== null || !getSelection().isCollapsed;

async function refresh() {
  const response = await fetch(location.href);
  if (response.redirected) return location.reload();
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("live");
  if (fresh === null) throw new Error(response.statusText);
  const live = document.getElementById("live");
  if (isInUse(live)) return;
  const controls = (within) => [...within.querySelectorAll("a, summary")];
  const focused = controls(live).indexOf(document.activeElement);
  live.replaceWith(fresh);
  controls(fresh)[focused]?.focus({ preventScroll: true });
}

async function keepCurrent() {
  try {
    if (!document.hidden) await refresh();
  } catch {
    document.getElementById("updated").className = "stale";
  }
  setTimeout(keepCurrent, INTERVAL_MS);
}

setTimeout(keepCurrent, INTERVAL_MS);
