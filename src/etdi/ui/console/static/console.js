// The pages are made by the server. This keeps them fresh, and sends what the user decides.
//
// The element with the id `definitions` is replaced only while it offers nothing to accept: under a reviewer it stays,
// and is marked as out of date.

import { load, post, signedOut } from "./connection.js";
import { all, flash, one } from "./dom.js";
import { exclusionsOf, restoreTicks } from "./exclusions.js";
import { guardingClicks, hasJustMoved, replace, showLocalTimes, tidy, update } from "./regions.js";

const POLL_MS = 1500;

const sending = new Set(); // the bodies of the buttons whose action is under way
let turn = Promise.resolve();

// Refreshes and actions take turns, so that an old answer never overwrites a newer one.
const inTurn = (job) => (turn = turn.then(job).catch((error) => notify("#offline", error)));

function notify(selector, error) {
  const notice = one(selector);
  one("[data-text]", notice).textContent = error.said?.error ?? notice.dataset.otherwise;
  one("[data-cause]", notice).textContent = error.said?.cause ?? "";
  notice.hidden = false;
}

const loadDefinitions = async () => one("#definitions", await load({}));

function showDefinitions(fresh) {
  guardingClicks(() => {
    replace(one("#definitions"), fresh);
    restoreTicks();
  });
  one("#stale").hidden = true;
}

function markStale() {
  all("[data-action=accept], [data-action=list]").forEach((button) => (button.disabled = true));
  one("#definitions").classList.add("stale");
  one("#stale").hidden = false;
}

// The user may have read the other servers already, so none of them may come back changed without a word.
// Only the server that was just `listed` is expected to.
async function afterDeciding(listed) {
  const fresh = await loadDefinitions();
  const others = (root) => all("[data-waiting]", root).filter(({ dataset }) => dataset.server !== listed);
  const waiting = (root) => others(root).map((server) => server.dataset.waiting);
  if (waiting(fresh).every((mark) => waiting(document).includes(mark))) showDefinitions(fresh);
  else markStale();
}

async function refresh() {
  const page = await load({ "X-Etdi-Poll": "1" });
  document.title = page.title;
  one("#offline").hidden = true;
  guardingClicks(() => update(page));
  const [shown, now] = [one("#definitions"), one("#definitions", page)];
  if (!shown || !one("#stale").hidden) return;
  const changed = shown.dataset.mark !== now.dataset.mark;
  if (!one("[data-action=accept]:enabled", shown)) {
    if (changed || shown.dataset.revision !== now.dataset.revision) showDefinitions(await loadDefinitions());
  } else if (changed) markStale();
}

function act(button) {
  const { action, body = "{}", done } = button.dataset;
  if (sending.has(body)) return;
  sending.add(body);
  const { request = {}, confirmation = [] } = action === "accept" ? exclusionsOf(button) : {};
  button.ariaDisabled = "true";
  one("#failed").hidden = one("#done").hidden = one("#moved").hidden = true;
  inTurn(async () => {
    try {
      await post(action, { ...JSON.parse(body), ...request });
    } catch (error) {
      button.ariaDisabled = null;
      notify("#failed", error);
      return refresh();
    }
    if (action === "signout") return signedOut();
    if (action === "accept" || action === "label") await afterDeciding();
    if (action === "list") await afterDeciding(JSON.parse(body).server);
    await refresh();
    one("#done span").textContent = [done, ...confirmation].join(" ");
    flash(one("#done"));
    if (document.activeElement === document.body) one("main").focus({ preventScroll: true });
  }).then(() => sending.delete(body));
}

const remember = (name, value) => (document.cookie = `etdi-${name}=${value}; path=/; max-age=31536000; samesite=lax`);

const commands = {
  language(button) {
    const url = new URL(location);
    url.searchParams.delete("lang");
    url.hash = "";
    remember("language", button.lang);
    location.assign(url);
  },
  theme() {
    const { dataset } = document.documentElement;
    const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    remember("theme", (dataset.theme = dark ? "light" : "dark"));
  },
  expand(button) {
    const entries = all(".entry > details", button.closest("article"));
    const open = entries.some((entry) => !entry.open);
    entries.forEach((entry) => (entry.open = open));
  },
  reload: () => inTurn(async () => (showDefinitions(await loadDefinitions()), one("main").focus())),
  tidy: () => guardingClicks(tidy),
  dismiss: (button) => (button.closest(".notice").hidden = true),
};

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.command) commands[button.dataset.command](button);
  else if (button?.dataset.action && hasJustMoved(button)) flash(one("#moved"));
  else if (button?.dataset.action) act(button);
});

function poll() {
  if ("approver" in document.body.dataset) post("watch", {}).catch(() => {}); // `refresh` reports an outage
  setTimeout(() => inTurn(refresh).then(poll), POLL_MS);
}

showLocalTimes(document);
restoreTicks();
if (one("[data-live]")) {
  poll();
  document.addEventListener("visibilitychange", () => document.hidden || inTurn(refresh));
}
