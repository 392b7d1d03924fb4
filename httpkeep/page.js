"use strict";

const statusLine = document.getElementById("status");

// Replacing the content would close an open stack and drop a selection.
const reading = () => document.querySelector("details[open]") || !getSelection().isCollapsed;

async function refresh() {
  if (document.hidden) return "paused";
  if (reading()) return "paused while you read";
  const response = await fetch(location.pathname + location.search, { signal: AbortSignal.timeout(5000) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.getElementById("pools")) throw new Error("another page answered");
  if (!reading()) {
    for (const id of ["time", "pools"]) document.getElementById(id).replaceWith(fresh.getElementById(id));
  }
  return "live";
}

function show(text, style) {
  statusLine.textContent = text;
  statusLine.className = `badge ${style}`;
  setTimeout(() => refresh().then((text) => show(text, ""), (err) => show(`out of date: ${err.message}`, "bad")), 1000);
}

show("live", "");
