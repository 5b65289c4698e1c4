// Live updates and the keyboard. Every page also works without this file.
"use strict";

const POLL_MILLISECONDS = 2000;

// Only the part marked as live is replaced, so a ballot and its videos are left alone.
async function redraw(stale) {
  const response = await fetch(location.href);
  if (!response.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("[data-live]");
  if (!fresh) return location.reload();
  const focused = stale.contains(document.activeElement) && document.activeElement.href;
  const scrolled = [...stale.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  const opened = [...stale.querySelectorAll("details")].map((details) => details.open);
  document.querySelector("main").dataset.revision = page.querySelector("main").dataset.revision;
  stale.replaceWith(fresh);
  fresh.querySelectorAll("details").forEach((box, n) => (box.open = opened[n] ?? box.open));
  fresh.querySelectorAll(".scroll").forEach((box, n) => (box.scrollLeft = scrolled[n] ?? 0));
  [...fresh.querySelectorAll("a")].find((a) => a.href === focused)?.focus({ preventScroll: true });
}

function tell(text, trouble = "") {
  const state = document.querySelector(".state");
  if (state.textContent !== text) state.textContent = text; // Else a screen reader repeats it.
  state.title = trouble;
  state.classList.toggle("lost", Boolean(trouble));
}

async function catchUp(revision) {
  const now = await (await fetch(`/state${location.search}`)).json();
  if (now.problem) tell("Cannot read the database", now.problem);
  else tell(now.running ? "Run in progress" : "");
  if (now.revision === revision) return;
  const live = document.querySelector("[data-live]");
  if (!revision) location.reload();
  else if (live) await redraw(live);
  // A list that is being read must not move, so there we only offer the news.
  else document.querySelector(".news").hidden = false;
}

async function poll() {
  const { revision } = document.querySelector("main").dataset;
  if (revision === undefined) return;
  if (!document.hidden) {
    await catchUp(revision).catch(() => tell("Viewer stopped", "Start `arena view` again."));
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

document.addEventListener("DOMContentLoaded", () => {
  poll();
  if (document.querySelector(".ballot") && !matchMedia("(prefers-reduced-motion)").matches) {
    document.querySelector("[data-play]")?.click();
  }
});

document.addEventListener("keydown", (event) => {
  // A held key would cast votes on pairs that nobody has looked at.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select, video") || document.querySelector(".zoom[open]")) return;
  const wanted = [...document.querySelectorAll("[data-keys]")].find((element) =>
    element.dataset.keys.split(" ").includes(event.key.toLowerCase()),
  );
  if (!wanted) return;
  event.preventDefault();
  if (wanted.matches("input")) wanted.focus();
  else wanted.click();
});

// No vote counts before both sides are on the screen.
document.addEventListener("submit", (event) => {
  if (!event.target.matches(".choices")) return;
  const unseen = [...document.querySelectorAll(".ballot :is(img, video)")].some((media) =>
    media.matches("img") ? !media.complete : media.readyState < media.HAVE_METADATA,
  );
  if (unseen || document.querySelector(".ballot .lost")) event.preventDefault();
});

// Errors of images and videos do not bubble, so listen on the way down.
document.addEventListener(
  "error",
  ({ target }) => {
    const frame = target.closest?.(".frame");
    if (!frame || !target.matches("img, source:last-of-type")) return;
    const notice = document.createElement("div");
    notice.className = "frame lost";
    notice.textContent = "This file cannot be shown.";
    frame.replaceWith(notice);
  },
  true,
);
