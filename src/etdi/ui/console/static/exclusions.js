// Exclude ticks that are not saved yet.
//
// They are kept in the browser's storage, not in the boxes, because a page may be left or redrawn, and may have no box
// for a tool. Beside each Accept button stands a `.choices` element that knows all tools which the button covers.

import { all, one } from "./dom.js";

const slot = (tool) => `exclude:${JSON.stringify(tool)}`;
const choicesBeside = (button) => one(".choices", button.parentNode);

// The tools of a `.choices` element. `saved` is whether one is excluded now, and `wanted` whether it is to be.
function toolsOf(choices) {
  return JSON.parse(choices.dataset.choices).map(([tool, label, saved]) => {
    return { tool, label, saved, wanted: JSON.parse(localStorage.getItem(slot(tool))) ?? saved };
  });
}

function editsOf(choices) {
  const edited = toolsOf(choices).filter(({ saved, wanted }) => saved !== wanted);
  return { exclude: edited.filter(({ wanted }) => wanted), include: edited.filter(({ wanted }) => !wanted) };
}

const labels = (tools) => tools.map(({ label }) => label).join(", ");

function draw() {
  for (const box of all(".exclude input")) {
    box.checked = JSON.parse(localStorage.getItem(slot(JSON.parse(box.value)))) ?? box.defaultChecked;
    box.parentNode.classList.toggle("edited", box.checked !== box.defaultChecked);
  }
  for (const choices of all(".choices")) {
    const edits = editsOf(choices);
    for (const line of all("[data-list]", choices)) {
      one("code", line).textContent = labels(edits[line.dataset.list]);
      line.hidden = !edits[line.dataset.list].length;
    }
    const save = one("[data-after-edit]", choices.parentNode);
    if (save) save.disabled = !(edits.exclude.length || edits.include.length) || Boolean(save.closest(".stale"));
  }
}

// Shows the ticks on definitions that have just been loaded, and forgets those that are saved by now.
export function restoreTicks() {
  for (const { tool, saved, wanted } of all(".choices").flatMap(toolsOf)) {
    if (saved === wanted) localStorage.removeItem(slot(tool));
  }
  draw();
}

// What an Accept button sends of exclusions, and the sentences that confirm it.
export function exclusionsOf(button) {
  const choices = choicesBeside(button);
  const { exclude, include } = editsOf(choices);
  const excluded = toolsOf(choices).filter(({ wanted }) => wanted);
  return {
    request: { exclude: exclude.map(({ tool }) => tool), include: include.map(({ tool }) => tool) },
    confirmation: [
      excluded.length && choices.dataset.excluded + labels(excluded),
      include.length && choices.dataset.included + labels(include),
    ].filter(Boolean),
  };
}

document.addEventListener("change", ({ target: box }) => {
  const key = slot(JSON.parse(box.value));
  if (box.checked === box.defaultChecked) localStorage.removeItem(key);
  else localStorage.setItem(key, box.checked);
  draw();
});
addEventListener("storage", draw);
