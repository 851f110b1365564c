// Keeps the view current, follows a log, and helps in the editor. The server renders all markup.

const view = document.getElementById("view");
const pulse = document.getElementById("pulse");
const banner = document.getElementById("stale");

/** The server speaks about once a second. */
const LONGEST_SILENCE_MS = 4000;
const RETRY_MS = 2000;
const MOST_LOG_CHARACTERS = 300_000;
/** What comes between two drawings of the log beyond this is left out. */
const LARGEST_PIECE = 120_000;
const LOG_PACE_MS = 250;
const FOLLOWING = "Following the log.";

// The content security policy lets only this make markup of a text.
const asMarkup = { createHTML: (html) => html };
const policy = globalThis.trustedTypes?.createPolicy("view", asMarkup) ?? asMarkup;

/** Makes the children of `old` like those of `fresh`. What stays keeps its scroll, focus and typed text. */
function morphChildren(old, fresh) {
  const ids = new Set([...fresh.children].map((child) => child.id));
  const byId = new Map();
  for (const child of [...old.children].filter((child) => child.id)) {
    if (ids.has(child.id)) byId.set(child.id, child);
    else child.remove();
  }
  let cursor = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    // What stands before the place of an element with an id has gone, unless it has an id too.
    while (byId.has(child.id) && cursor && !cursor.id) {
      const gone = cursor;
      cursor = cursor.nextSibling;
      gone.remove();
    }
    const match = child.id ? byId.get(child.id) : cursor && !cursor.id ? cursor : null;
    byId.delete(child.id);
    if (match?.nodeName !== child.nodeName) {
      old.insertBefore(child, cursor);
      continue;
    }
    if (match === cursor) cursor = cursor.nextSibling;
    else old.insertBefore(match, cursor);
    morph(match, child);
  }
  while (cursor) {
    const gone = cursor;
    cursor = cursor.nextSibling;
    gone.remove();
  }
}

function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (!old.hasAttribute("data-keep")) morphChildren(old, fresh);
}

function show({ title, html }) {
  const [fresh, focused] = [document.createElement("template"), document.activeElement];
  fresh.innerHTML = policy.createHTML(html);
  morphChildren(view, fresh.content);
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  document.title = `${title} · Drover`;
  followLog();
}

let stream;
let heard = Date.now();
let current = new Date();

/** With a reason, says that the view is stale. */
function report(reason) {
  if (!reason) current = new Date();
  const words = reason ? `Not live since ${current.toLocaleTimeString()}. ${reason} Trying again…` : "";
  if (banner.textContent !== words) banner.textContent = words;
  banner.hidden = !reason;
  pulse.textContent = reason ? "Stale" : "Live";
  document.body.dataset.state = reason ? "stale" : "live";
}

function followView() {
  stream?.close();
  // A browser has six connections to a host, which tabs in the background would use up.
  if (!view.hasAttribute("data-live") || document.hidden) return;
  heard = Date.now();
  stream = new EventSource(location.pathname + location.search);
  const on = (name, act) =>
    stream.addEventListener(name, (event) => {
      heard = Date.now();
      act(JSON.parse(event.data));
    });
  on("view", (page) => {
    show(page);
    report();
  });
  on("same", () => report());
  on("stale", report);
  on("reload", () => location.reload());
}

function checkStream() {
  if (!stream || document.hidden) return;
  const silence = Date.now() - heard;
  const isBroken = stream.readyState !== EventSource.OPEN;
  if (silence > (isBroken ? RETRY_MS : LONGEST_SILENCE_MS) && banner.hidden) {
    report(isBroken ? "The server does not answer." : "The server has fallen silent.");
  }
  // A stream whose network has gone can look open for minutes.
  if (silence > (isBroken ? 2 * RETRY_MS : 4 * LONGEST_SILENCE_MS)) followView();
}

let log;

const isAtEnd = (output) => output.scrollHeight - output.scrollTop - output.clientHeight < 24;

function followLog() {
  const output = document.getElementById("output");
  if (log && !log.hasEnded && (document.hidden || output !== log.output)) {
    log.stream.close();
    log.source = undefined;
  }
  if (!output || document.hidden || (output === log?.output && output.dataset.source === log.source)) return;
  // A new stream replaces the text, so it waits for a reader who has scrolled up.
  if (!isAtEnd(output)) return;
  log?.stream.close();

  const state = document.getElementById("output-state");
  const own = { output, source: output.dataset.source, stream: new EventSource(output.dataset.source) };
  log = own;
  // Each connection starts with the last lines again. Until they come, the old ones stay.
  let isFirst = true;
  let pending = "";
  let length = 0;
  // Laying the log out for each line would freeze the tab under a task that writes thousands a second.
  const draw = () => {
    const [wasAtEnd, piece] = [isAtEnd(output), document.createElement("div")];
    // biome-ignore lint/suspicious/noControlCharactersInRegex: A terminal's colours would show as noise.
    piece.textContent = pending.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "");
    if (isFirst) output.replaceChildren();
    output.append(piece);
    for (length += piece.textContent.length; length > MOST_LOG_CHARACTERS; output.firstChild.remove()) {
      length -= output.firstChild.textContent.length;
    }
    if (wasAtEnd || isFirst) output.scrollTop = output.scrollHeight;
    [pending, isFirst] = ["", false];
  };
  own.stream.addEventListener("text", (event) => {
    if (!pending) setTimeout(draw, LOG_PACE_MS);
    pending += JSON.parse(event.data);
    if (pending.length > LARGEST_PIECE) pending = `[…]${pending.slice(-LARGEST_PIECE / 2)}`;
    if (state.textContent !== FOLLOWING) state.textContent = FOLLOWING;
  });
  const end = (words, retries) => {
    own.stream.close();
    state.textContent = words;
    own.hasEnded = !retries;
    if (!retries) return;
    setTimeout(() => {
      own.source = undefined;
      followLog();
    }, 2 * RETRY_MS);
  };
  own.stream.addEventListener("end", (event) => end(JSON.parse(event.data), false));
  own.stream.addEventListener("broken", (event) => end(JSON.parse(event.data), true));
  own.stream.addEventListener("error", () => end("The log was cut off. Trying again…", true));
  if (!state.textContent) state.textContent = "Waiting for the task to write something.";
}

let typing;

/** A filter becomes the address, and the stream brings its view. */
function applyFilters(form) {
  const fields = [...new FormData(form)].filter(([, value]) => value !== "");
  history.replaceState(null, "", location.pathname + (fields.length ? `?${new URLSearchParams(fields)}` : ""));
  stream?.close();
  heard = Date.now();
  clearTimeout(typing);
  typing = setTimeout(followView, 200);
}

function fitEditor(editor) {
  editor.rows = Math.max(editor.value.split("\n").length + 1, 24);
  editor.previousElementSibling.textContent = Array.from({ length: editor.rows }, (_, line) => line + 1).join("\n");
}

function selectLine(editor, number) {
  const lines = editor.value.split("\n");
  const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
  editor.focus({ preventScroll: true });
  editor.setSelectionRange(start, start + (lines[number - 1]?.length ?? 0));
  const { top, height } = editor.getBoundingClientRect();
  scrollBy(0, top + (height * number) / editor.rows - innerHeight / 2);
}

view.addEventListener("input", ({ target }) => {
  if (target.form?.id === "filters") applyFilters(target.form);
  if (target.id === "source") fitEditor(target);
});

view.addEventListener("click", (event) => {
  const line = event.target.dataset?.line;
  if (!line) return;
  event.preventDefault();
  selectLine(document.getElementById("source"), Number(line));
});

view.addEventListener("scroll", followLog, { capture: true });

// A second click must not dispatch a second run.
let isSending = false;
document.addEventListener("submit", (event) => {
  if (event.target.id === "filters" || isSending) event.preventDefault();
  else if (event.target.method === "post") isSending = true;
  if (isSending) setTimeout(() => (isSending = false), 30_000);
});

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key !== "/" || !search || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});

function follow() {
  isSending = false;
  followView();
  followLog();
}

// Back must not ask to send a form again. Only a plan is kept for that, since it holds the user's text.
if (!document.getElementById("source")) history.replaceState(null, "", location.href);

// A browser keeps a page whole for Back, and a variable's values are to show only on request.
addEventListener("pagehide", () => view.querySelector("#items .value") && view.replaceChildren());
addEventListener("pageshow", () => view.hasChildNodes() || location.replace(location.href));

document.addEventListener("visibilitychange", follow);
follow();
setInterval(checkStream, 500);
