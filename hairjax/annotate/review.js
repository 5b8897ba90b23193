"use strict";
const faces = [...document.querySelectorAll(".face")];
const [tally, saveButton, next, group] = ["tally", "save", "next", "group"].map((id) => document.getElementById(id));
const KEYS = { c: "CS", 1: "CS", f: "FH", 2: "FH", n: "neither", 3: "neither" };
const STORE = `hairjax-review-${document.body.dataset.name}`;

// Every choice so far, as [face's number, label]. The last one for a face counts, and undo drops one.
let choices = [];
let current = faces[0];
let isSaved = true;

function chosen() {
  return new Map(choices.map(([number, label]) => [faces[number], label]));
}

function show(changed) {
  const labels = chosen();
  for (const face of changed) {
    const given = face.dataset.given;
    const label = labels.get(face) ?? given;
    const state = !labels.has(face) ? "" : label === given ? "confirmed" : "corrected";
    face.className = `face ${state}`;
    face.querySelector("figcaption").textContent = state === "corrected" ? `was ${given}` : state;
    for (const button of face.querySelectorAll("button")) button.setAttribute("aria-pressed", button.value === label);
  }
  const corrected = [...labels].filter(([face, label]) => label !== face.dataset.given).length;
  tally.textContent = `${corrected} corrected, ${labels.size - corrected} confirmed`;
  saveButton.disabled = labels.size === 0;
}

function changed(face) {
  isSaved = choices.length === 0;
  next.hidden = true;
  show([face]);
  try {
    localStorage.setItem(STORE, JSON.stringify(choices));
  } catch {} // A browser may keep nothing for a local file. It still asks before the page is left.
}

function choose(face, label) {
  choices.push([faces.indexOf(face), label]);
  changed(face);
}

function undo() {
  if (choices.length === 0) return;
  const face = faces[choices.pop()[0]];
  changed(face);
  face.focus();
}

// To the next face in reading order, or with `byRow` to the nearest one in the row above or below.
function move(way, byRow = false) {
  const visible = faces.filter((face) => !face.closest("section").hidden);
  const place = visible.indexOf(current);
  const ahead = way > 0 ? visible.slice(place + 1) : visible.slice(0, place).reverse();
  const from = current.getBoundingClientRect();
  const gap = (face) => {
    const to = face.getBoundingClientRect();
    const down = (to.top - from.top) * way;
    return down > 1 ? 1000 * Math.round(down) + Math.abs(to.left - from.left) : Infinity;
  };
  const rows = byRow ? ahead.slice(0, 80).filter((face) => gap(face) < Infinity) : [];
  const target = byRow ? rows.sort((one, other) => gap(one) - gap(other))[0] : ahead[0];
  (target ?? current).focus();
}

function save() {
  if (choices.length === 0) return;
  // The apostrophe keeps a spreadsheet from running a name as a formula. hairjax takes it off.
  const cell = (text) => `"${text.replace(/^('*[=+@-])/, "'$1").replaceAll('"', '""')}"`;
  const rows = [...chosen()].map(([face, label]) => [face.dataset.path, face.dataset.subject, label].map(cell));
  const text = `\ufeff${[["path", "subject", "hair"], ...rows].join("\n")}\n`;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  // A browser renames a second file of one name, and the command would then apply the first.
  link.download = `corrections-${new Date().toISOString().replace(/\D/g, "").slice(0, 14)}.csv`;
  link.click();
  const here = decodeURIComponent(location.pathname).replace(/\/[^/]*$/, "");
  const folder = location.protocol === "file:" ? `'${here.replaceAll("'", "'\\''")}'` : "DATASET";
  next.querySelector("code").textContent = `hairjax prepare ${folder} --corrections ${link.download}`;
  next.hidden = false;
  isSaved = true;
}

const ACTIONS = {
  arrowright: () => move(1),
  arrowleft: () => move(-1),
  arrowdown: () => move(1, true),
  arrowup: () => move(-1, true),
  u: undo,
  s: save,
};

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (!current || event.ctrlKey || event.metaKey || event.altKey || event.target === group) return;
  const isOnFace = document.activeElement === current;
  const label = key === "enter" && isOnFace ? (chosen().get(current) ?? current.dataset.given) : KEYS[key];
  if (!label && !ACTIONS[key]) return;
  event.preventDefault();
  if (!label) return ACTIONS[key]();
  // A key labels only the face that is marked, and never one that was scrolled out of sight.
  const box = current.getBoundingClientRect();
  if (!isOnFace || box.bottom < 0 || box.top > innerHeight) return current.focus();
  choose(current, label);
  move(1);
});
document.addEventListener("focusin", (event) => {
  current = event.target.closest(".face") ?? current;
});
document.addEventListener("click", (event) => {
  const face = event.target.closest(".face");
  if (face && event.target.matches("button")) choose(face, event.target.value);
  face?.focus({ preventScroll: true });
});
group.addEventListener("change", () => {
  for (const section of document.querySelectorAll("section")) {
    section.hidden = group.value !== "" && section.dataset.group !== group.value;
  }
  faces.find((face) => !face.closest("section").hidden).focus();
});
saveButton.addEventListener("click", save);
addEventListener("beforeunload", (event) => isSaved || event.preventDefault());

try {
  choices = JSON.parse(localStorage.getItem(STORE)) ?? [];
} catch {}
show(chosen().keys());
current?.focus({ preventScroll: true });
