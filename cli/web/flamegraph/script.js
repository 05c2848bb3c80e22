// @ts-check
// Zooming and searching in an exported flame graph. Frames come before their callees.
"use strict";

/** @typedef {{ element: SVGElement, name: string, start: number, end: number, y: number }} Frame */

/** @type {Frame[]} */
const flames = [...document.querySelectorAll(".frame")]
  .filter((element) => element instanceof SVGElement)
  .map((element) => ({
    element,
    name: element.querySelector("title")?.textContent.split("\n")[0] ?? "",
    start: Number(element.dataset["start"]),
    end: Number(element.dataset["start"]) + Number(element.dataset["weight"]),
    y: Number(element.getAttribute("y")),
  }));
const searchButton = document.getElementById("search");

/** @param {Frame | undefined} focus */
function zoom(focus) {
  if (!focus) return;
  const span = focus.end - focus.start;
  for (const { element, start, end, y } of flames) {
    const [left, right] = [Math.max(start, focus.start), Math.min(end, focus.end)];
    element.style.display = left < right ? "" : "none";
    element.classList.toggle("caller", y < focus.y);
    element.setAttribute("x", `${String((100 * (left - focus.start)) / span)}%`);
    element.setAttribute("width", `${String((100 * Math.max(right - left, 0)) / span)}%`);
  }
}

/** @param {string} wanted */
function highlight(wanted) {
  let [matched, countedUntil] = [0, 0];
  for (const { element, name, start, end } of flames) {
    const matches = wanted !== "" && name.toLowerCase().includes(wanted.toLowerCase());
    element.classList.toggle("match", matches);
    if (matches && start >= countedUntil) [matched, countedUntil] = [matched + end - start, end];
  }
  const share = ((100 * matched) / (flames[0]?.end ?? 1)).toFixed(1);
  if (searchButton) searchButton.textContent = wanted ? `${wanted}: ${share}%` : "Click a frame to zoom. Search (/)";
}

function ask() {
  highlight(prompt("Highlight the functions that contain:") ?? "");
}

for (const frame of flames) {
  frame.element.addEventListener("click", () => {
    zoom(frame);
  });
}
searchButton?.addEventListener("click", ask);
addEventListener("keydown", (event) => {
  if (event.key === "/") {
    event.preventDefault();
    ask();
  } else if (event.key === "Escape") {
    zoom(flames[0]);
    highlight("");
  }
});
highlight("");
