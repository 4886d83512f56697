// Keeps the page current, sends its forms to the API, and gives it keys. The server renders all markup:
// text from a response is only ever set as text.

const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

// Times

let skew = 0; // The server's clock less this one's, so that a countdown is right on a phone that is not.

function span(seconds) {
  const [unit, size] = [["d", 86400], ["h", 3600], ["min", 60]].find(([, size]) => seconds >= size) ?? ["s", 1];
  return `${Math.floor(seconds / size)} ${unit}`;
}

function tellTimes(root = document) {
  for (const time of $$("time", root)) {
    const at = new Date(time.dateTime);
    const past = (Date.now() + skew - at) / 1000;
    const today = at.toDateString() === new Date().toDateString();
    const text = {
      ago: () => (past < 5 ? "just now" : `${span(past)} ago`),
      left: () => (past < 0 ? `${Math.ceil(-past)} s left` : "due"),
      date: () => at.toLocaleString([], { month: "short", day: "numeric", hour: "numeric" }),
      clock: () => (today ? at.toLocaleTimeString() : at.toLocaleString([], { dateStyle: "medium", timeStyle: "short" })),
    }[time.dataset.as]();
    if (time.textContent !== text) time.textContent = text;
    if (!time.title) time.title = at.toLocaleString();
  }
}

// Keeping the page current. It polls: a browser allows a server six open streams, and each notification opens a tab.

const answered = new Set(); // The store can list a question for a moment after it has been answered.
let asking = 0;
let timer;

async function refresh() {
  clearTimeout(timer);
  const mine = ++asking;
  let trouble = "";
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
    const html = await response.text();
    if (mine !== asking) return;
    if (response.status === 401) trouble = "Logged out";
    else if (response.status >= 500) trouble = "Not updating";
    else {
      const fresh = new DOMParser().parseFromString(html, "text/html");
      trouble = $("#pulse.lost", fresh)?.textContent ?? "";
      show(fresh);
    }
  } catch {
    trouble = "Reconnecting";
  }
  if (mine !== asking) return;
  $("#pulse").classList.toggle("lost", Boolean(trouble));
  if ($("#pulse").textContent !== (trouble || "Live")) $("#pulse").textContent = trouble || "Live";
  schedule();
}

function schedule() {
  timer = setTimeout(refresh, 1000 * Math.max($("#main").dataset.every, document.hidden ? 10 : 0));
}

function show(fresh) {
  skew = 1000 * $("#main", fresh).dataset.now - Date.now();
  tellTimes(fresh);
  for (const card of $$(".case:has(form)", fresh)) if (answered.has(card.dataset.question)) card.remove();
  const places = new Map($$("main [data-post]").map((form) => [form, form.getBoundingClientRect().top]));
  document.title = fresh.title;
  morph($("#nav"), $("#nav", fresh));
  morph($("#main"), $("#main", fresh));
  restoreDrafts();
  // A click that was meant for one question must not land on the next, which has just taken its place.
  if ([...places].some(([form, top]) => !form.isConnected || form.getBoundingClientRect().top !== top)) {
    document.body.classList.add("shifting");
    setTimeout(() => document.body.classList.remove("shifting"), 600);
  }
}

// Changes only what differs, so that focus, selection, drafts and open <details> stay as they are.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-busy" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  // A form is known by where it posts, so that a draft never moves to another question.
  const key = (node) => node.id || node.dataset?.post || node.nodeName;
  const spare = new Map();
  for (const node of old.childNodes) spare.get(key(node))?.push(node) ?? spare.set(key(node), [node]);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(key(node))?.shift(), node]);
  const kept = new Set([...spare.values()].flat().filter(keepsDraft));
  for (const node of [...spare.values()].flat()) if (!kept.has(node)) node.remove();
  let next = old.firstChild;
  for (const [match, node] of pairs) {
    // Text gives way to an element: moving the element instead would take the focus out of it.
    while (next && next !== match && (kept.has(next) || (match && next.nodeType === Node.TEXT_NODE))) {
      next = next.nextSibling;
    }
    if (match && match === next) next = next.nextSibling;
    else old.insertBefore(match ?? node, next);
    if (match) morph(match, node);
  }
}

// Drafts. Each is kept under its own question. The browser would restore them by position, into another's box.

document.addEventListener("input", ({ target }) => {
  if (target.matches("textarea")) sessionStorage.setItem(target.form.dataset.post, target.value);
});

function restoreDrafts() {
  for (const field of $$("textarea")) field.value ||= sessionStorage.getItem(field.form.dataset.post) ?? "";
}

// A question that has left the page stays while an answer to it is being written, and says so if it was settled.
function keepsDraft(node) {
  const field = node.querySelector?.("textarea");
  if (!field?.value.trim()) return false;
  call(field.form.dataset.post.replace(/\/answer$/, "")).then(({ question: { answer, closed_at } }) => {
    if (closed_at === null || $(".banner", field.form)) return;
    const who = answer ? `${answer.by} settled this` : "This was settled";
    const textContent = `${who} while you were writing. Clear your text to put it away.`;
    field.form.prepend(Object.assign(document.createElement("p"), { className: "banner warn", role: "status", textContent }));
  }, () => {});
  return true;
}

// Decisions

async function call(url, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, post).catch(() => {
    throw new Error("The console did not answer. Check that it is running, and try again.");
  });
  const result = await response.json().catch(() => ({ message: `The console failed with ${response.status}.` }));
  if (!response.ok) throw new Error(result.message);
  return result;
}

let toastTimer;

function toast(message, bad = false) {
  clearTimeout(toastTimer);
  Object.assign($("#toast"), { hidden: false, className: bad ? "bad" : "" });
  $("#toast span").textContent = message;
  if (!bad) toastTimer = setTimeout(() => ($("#toast").hidden = true), 4000);
}

// The reason that was given, or null if the person thought better of it.
async function confirmed(button, draft) {
  const { ask, warning, plan, noReason } = button.dataset;
  const dialog = $("#confirm");
  const yes = $("[value=yes]", dialog);
  const filled = $$("label", button.form).map((label) => label.children).filter(([, field]) => field.value);
  const chosen = filled.map(([name, field]) => `${name.textContent}: ${field.selectedOptions?.[0].text ?? field.value}`);
  const lines = plan ? await call(plan) : chosen;
  $("h2", dialog).textContent = ask;
  $("p", dialog).textContent = plan && !lines.length ? "No side effect is logged, so nothing will be undone." : warning;
  $("ol", dialog).replaceChildren(...lines.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
  $("label", dialog).hidden = noReason !== undefined;
  $("input", dialog).value = draft;
  yes.textContent = button.textContent;
  yes.className = button.matches(".danger") ? "primary danger" : "primary";
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  return dialog.returnValue === "yes" ? $("input", dialog).value : null;
}

function offer({ prevention: { why, toml }, wall }) {
  const dialog = $("#prevention");
  $("p", dialog).textContent = why.replaceAll("`", "");
  $("pre", dialog).textContent = toml;
  $("[data-copy]", dialog).textContent = "Copy";
  $("form", dialog).dataset.post = `/api/walls/${encodeURIComponent(wall)}/prevent`;
  for (const part of $$(".setting, small, form", dialog)) part.hidden = !toml;
  dialog.showModal();
}

const writingOutside = (node) => document.activeElement.matches("textarea, input") && !node.contains(document.activeElement);

async function decide(form, button) {
  const { post } = form.dataset;
  const card = form.closest(".case");
  const field = $("textarea", form);
  let text = [button.dataset.text, field?.value.trim()].filter(Boolean).join("\n");
  if (button.value === "guide" && !text) return field.focus();
  // Read before the confirmation, so that what is sent is what was shown.
  const fields = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
  if (button.dataset.ask && (text = await confirmed(button, text)) === null) return;
  const done = await call(post, { ...fields, decision: button.value || undefined, text: text || undefined });
  form.reset();
  form.closest("dialog")?.close();
  sessionStorage.removeItem(post);
  if (card && done.decision && !card.closest(".reading")) {
    answered.add(card.dataset.question);
    const cards = $$(".case");
    // By now the person may be writing the next answer.
    if (!writingOutside(card)) (cards[cards.indexOf(card) + 1] ?? $("#main")).focus({ preventScroll: true });
  }
  if (done.prevention && !writingOutside(form)) offer(done);
  else toast(`${done.message} ${done.warning}`.trim(), Boolean(done.warning));
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.post) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  await decide(form, event.submitter).catch((error) => toast(error.message, true));
  await refresh();
  form.ariaBusy = null;
});

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-close]")) target.closest("dialog").close();
  if (target.matches("[data-open]")) document.getElementById(target.dataset.open).showModal();
  if (target.matches("#toast button")) $("#toast").hidden = true;
  if (!target.closest(".menu summary")) $(".menu").open = false;
  if (target.matches("[data-copy]")) {
    // There is no clipboard on a plain HTTP page off loopback, but selected text can always be copied.
    getSelection().selectAllChildren(target.previousElementSibling);
    navigator.clipboard?.writeText(target.previousElementSibling.textContent).then(() => (target.textContent = "Copied"));
  }
});

// Keys. Only Enter, in an answer, decides anything.

let lastKey = "";

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.isComposing || $("dialog[open]")) return;
  if (key === "Escape") $(".menu").open = false;
  if (target.matches("input, select, textarea")) {
    if (key === "Escape") (target.closest("[data-item]") ?? $("#main")).focus();
    const touch = matchMedia("(pointer: coarse)").matches; // A phone's keyboard has no other way to start a line.
    if (key === "Enter" && !event.shiftKey && !touch && target.matches("textarea") && $("[data-send]", target.form)) {
      event.preventDefault();
      target.form.requestSubmit($("[data-send]", target.form));
    }
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const items = $$("[data-item]");
  const current = target.closest("[data-item]");
  const move = (by) => items[Math.max(0, items.indexOf(current) + by)]?.focus();
  const actions = {
    j: () => move(1),
    k: () => move(-1),
    r: () => $("textarea", current ?? document)?.focus(),
    "/": () => $("[type=search]")?.focus(),
    "?": () => $("#keys").showModal(),
  };
  const section = lastKey === "g" && $$("#nav a").find((link) => link.dataset.key === key);
  lastKey = key;
  if (section) section.click();
  else if (actions[key]) {
    event.preventDefault();
    actions[key]();
  }
});

document.addEventListener("visibilitychange", () => document.hidden || refresh());
skew = 1000 * $("#main").dataset.now - Date.now();
tellTimes();
restoreDrafts();
setInterval(tellTimes, 1000);
schedule();
