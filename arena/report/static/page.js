// The theme switch, the zoom and playback, for the report and the viewer alike.
"use strict";

function remembered(key, value) {
  // Storage is refused for some local files and private windows; the page works without it.
  try {
    if (value) localStorage.setItem(key, value);
    return localStorage.getItem(key);
  } catch {
    return null;
  }
}

const root = document.documentElement;
if (remembered("arena-theme")) root.dataset.theme = remembered("arena-theme");

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  remembered("arena-theme", root.dataset.theme);
}

let zoomed = null;
// Settles once the history entry of a closed zoom is gone. Going back would cancel a form.
let zoomLeft = Promise.resolve();

function showZoomed(button) {
  const dialog = document.querySelector(".zoom");
  const small = button.querySelector("img");
  zoomed = button;
  dialog.querySelector("img").src = button.dataset.zoom || small.src;
  dialog.querySelector("img").alt = dialog.querySelector("b").textContent = small.alt;
  if (!dialog.open) {
    dialog.classList.remove("close");
    dialog.showModal();
    zoomLeft.then(() => history.pushState({ zoom: true }, "")); // So that Back closes it.
  }
}

function leaveZoom() {
  document.querySelector(".zoom").close();
  if (!history.state?.zoom) return;
  zoomLeft = new Promise((done) => addEventListener("popstate", done, { once: true }));
  history.back();
}

addEventListener("popstate", () => document.querySelector(".zoom").close());
document.addEventListener("cancel", leaveZoom, true);
document.addEventListener(
  "load",
  ({ target }) => {
    if (!target.matches?.(".zoom img")) return;
    target.style.setProperty("--ratio", target.naturalWidth / target.naturalHeight);
  },
  true,
);

// Stepping keeps the magnification and the place, so that the same detail can be compared.
function stepZoomed(step) {
  const all = [...groupOf(zoomed).querySelectorAll("[data-zoom]")];
  showZoomed(all[(all.indexOf(zoomed) + step + all.length) % all.length]);
}

function magnify(x, y) {
  const stage = document.querySelector(".zoom .stage");
  stage.parentElement.classList.toggle("close");
  stage.scrollTo(
    x * stage.scrollWidth - stage.clientWidth / 2,
    y * stage.scrollHeight - stage.clientHeight / 2,
  );
}

function play(videos) {
  for (const video of videos) {
    video.currentTime = 0;
    video.play().catch(() => {}); // One that cannot play shows that in its own frame.
  }
}

const groupOf = (element) => element.closest("[data-gallery], main");
const clipsOf = (element) => [...groupOf(element).querySelectorAll("video")];
const allPaused = (videos) => videos.every((video) => video.paused);

function playTogether(button) {
  const videos = clipsOf(button);
  if (button.dataset.play) return videos.forEach((video) => video.pause());
  videos.forEach((video) => (video.loop = false));
  play(videos);
}

// A shorter clip waits on its last frame for the longest.
function restartTogether({ target }) {
  const videos = clipsOf(target);
  if (allPaused(videos)) play(videos.filter((video) => video.ended));
}

function labelPlay({ target }) {
  const button = groupOf(target).querySelector("[data-play]");
  if (!button) return;
  const together = clipsOf(target).every((video) => !video.loop && (!video.paused || video.ended));
  button.dataset.play = together ? "on" : "";
  button.textContent = together ? "Pause all" : "Play together";
}

document.addEventListener("ended", restartTogether, true);
document.addEventListener("play", labelPlay, true);
document.addEventListener("pause", labelPlay, true);

// Not every browser opens a closed section that a link leads into.
function reveal(link) {
  document.getElementById(link.hash.slice(1))?.closest("details")?.setAttribute("open", "");
}

document.addEventListener("click", ({ target, offsetX, offsetY }) => {
  if (target.closest(".theme")) switchTheme();
  else if (target.closest("[data-zoom]")) showZoomed(target.closest("[data-zoom]"));
  else if (target.matches(".zoom img")) magnify(offsetX / target.width, offsetY / target.height);
  else if (target.matches("[data-magnify]")) magnify(0.5, 0.5);
  else if (target.matches("[data-step]")) stepZoomed(Number(target.dataset.step));
  else if (target.matches("[data-play]")) playTogether(target);
  else if (target.matches("[data-close]")) leaveZoom();
  else if (target.closest("a[href^='#']")) reveal(target.closest("a"));
});

document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step || event.altKey || event.metaKey || !document.querySelector(".zoom[open]")) return;
  event.preventDefault();
  if (event.shiftKey) document.querySelector(".zoom .stage").scrollBy(80 * step, 0);
  else stepZoomed(step);
});
