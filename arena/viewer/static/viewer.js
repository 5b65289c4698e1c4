// Live updates and the keyboard. Every page also works without this file.
"use strict";

const POLL_MILLISECONDS = 2000;
const UNREACHABLE = "The server does not answer.";
const STOPPED = "The viewer does not answer. Start it again, then reload this page.";

// Only the part marked as live is replaced.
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
  document.querySelector(".edition").replaceChildren(...page.querySelector(".edition").childNodes);
  fresh.querySelectorAll("details").forEach((box, n) => (box.open = opened[n] ?? box.open));
  fresh.querySelectorAll(".scroll").forEach((box, n) => (box.scrollLeft = scrolled[n] ?? 0));
  [...fresh.querySelectorAll("a")].find((a) => a.href === focused)?.focus({ preventScroll: true });
}

function write(element, text) {
  if (element.textContent !== text) element.textContent = text; // Else a screen reader repeats it.
}

function tell(text, trouble = "") {
  const [state, banner] = [".state", ".trouble"].map((name) => document.querySelector(name));
  write(state, text);
  write(banner, trouble);
  state.classList.toggle("lost", Boolean(trouble));
  banner.hidden = !trouble;
}

// The viewer's own words for a refusal, which is a page or plain text.
async function causeOf(response) {
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return (page.querySelector("main p") ?? page.body).textContent;
}

async function catchUp(revision) {
  const response = await fetch(`/state${location.search}`);
  if (!response.ok) {
    return tell(response.status === 401 ? "Token needed" : "Not updating", await causeOf(response));
  }
  const now = await response.json();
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
    await catchUp(revision).catch(() => tell("Viewer stopped", STOPPED));
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

document.addEventListener("DOMContentLoaded", () => {
  poll();
  if (document.querySelector(".ballot") && !matchMedia("(prefers-reduced-motion)").matches) {
    document.querySelector("[data-play]")?.click();
  }
});

function pressKey(event) {
  // A held key would cast votes on pairs that nobody has looked at.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select") || document.querySelector(".zoom[open]")) return;
  const wanted = [...document.querySelectorAll("[data-keys]")].find((element) =>
    element.dataset.keys.split(" ").includes(event.key.toLowerCase()),
  );
  if (!wanted) return;
  event.preventDefault();
  if (wanted.matches("input")) wanted.focus();
  else zoomLeft.then(() => wanted.click());
}

document.addEventListener("keydown", pressKey, true);

// A video's own controls keep keys from the page, so one that was clicked gives the focus back.
document.addEventListener("focusin", ({ target }) => {
  if (target.matches("video:hover")) setTimeout(() => target.blur());
});

function tellVoter(text) {
  const notice = document.querySelector(".ballot [role=alert]");
  notice.textContent = text;
  notice.hidden = false;
}

let sent = false;
addEventListener("pageshow", () => (sent = false));

// No vote counts before both sides are on the screen, and a double click sends one form.
document.addEventListener("submit", (event) => {
  if (!event.target.matches(".guarded")) return;
  if (event.target.getAnimations().length) return event.preventDefault(); // A key pressed twice.
  const unseen = [...document.querySelectorAll(".ballot :is(img, video)")].some((media) =>
    media.matches("img") ? !media.complete : media.readyState < media.HAVE_METADATA,
  );
  const lost = document.querySelector(".ballot .lost");
  const blind = (unseen || lost) && event.target.matches(".choices");
  if (blind && !lost) tellVoter("No vote was cast, since the pair was still loading. Choose again.");
  if (blind || sent) return event.preventDefault();
  sent = true;
  setTimeout(() => (sent = false), POLL_MILLISECONDS); // The visitor may have stopped the request.
});

async function explainFailure({ target }) {
  const frame = target.closest?.(".frame");
  if (!frame || !target.matches("img, source:last-of-type")) return;
  const notice = document.createElement("div");
  notice.className = "frame lost";
  notice.textContent = "This file cannot be shown.";
  frame.replaceWith(notice);
  if (!notice.closest(".ballot")) return;
  const cause = await fetch(target.src).then(
    (response) => (response.ok ? "This browser could not load or play it." : causeOf(response)),
    () => UNREACHABLE,
  );
  document.querySelectorAll(".choices button").forEach((button) => (button.disabled = true));
  tellVoter(`Part of this pair cannot be shown, so it takes no vote. ${cause} Reload to go on.`);
}

// Errors of images and videos do not bubble, so listen on the way down.
document.addEventListener("error", explainFailure, true);
