// What has been typed, and what has been sent but is not stored yet. Both outlast a reload.
import { Unreachable, api, request } from "./connection.js";
import { outcome, tell } from "./controls.js";
import { Store, tabStore } from "./store.js";

const RETRY_MS = 1000;
const HANDOVER_MS = 1000; // The chat's own view has a stored message by then.
const FILE_BYTES = 50 * 2 ** 20;
const FILES = 20;
const SECRET = new RegExp(`^\\s*[/／\\\\!] ?(?:${withOneSlip("secret")})\\b`, "im");

/** As in secret_messages.py: also with a letter added, changed or missing, or two swapped. */
function withOneSlip(word) {
  const slips = [...word].flatMap((letter, at) => {
    const [before, after] = [word.slice(0, at), word.slice(at + 1)];
    const swapped = before + after.slice(0, 1) + letter + after.slice(1);
    return [`${before}[a-z]${letter}${after}`, `${before}[a-z]?${after}`, swapped];
  });
  return [...slips, `${word}[a-z]`].join("|");
}

/** Whether the next message is the value that /secret asked for. */
export const secretAwaited = new Store(false);

/** `files` holds `{file, voice}`. A reload loses them, since a browser cannot store them there. */
export const draft = tabStore("draft", { text: "", files: [] }, storable);

export const outgoing = tabStore("outgoing", [], (all) =>
  all
    .filter(({ stored }) => !stored)
    .map((one) => ({ ...storable(one), key: one.key, lost: one.lost || one.secret || one.files.length })),
);

/** A browser writes a tab's storage to disk, so a secret stays out of it. */
function storable({ text, secret }) {
  return { text: secret ? "" : text, files: [] };
}

/** What has held a secret counts as one until it is empty. */
export function type(text) {
  const secret = Boolean(text) && (draft.value.secret || secretAwaited.value || SECRET.test(text));
  draft.set({ ...draft.value, text, secret });
}

export function attach(files, voice = false) {
  const added = [...files].map((file) => ({ file, voice }));
  const large = added.find(({ file }) => file.size > FILE_BYTES);
  if (large) return tell(`${large.file.name} is over ${FILE_BYTES / 2 ** 20} MB.`, "bad");
  if (draft.value.files.length + added.length > FILES)
    return tell(`A message may have up to ${FILES} files.`, "bad");
  draft.set({ ...draft.value, files: [...draft.value.files, ...added] });
}

export const detach = (one) =>
  draft.set({ ...draft.value, files: draft.value.files.filter((each) => each !== one) });

export function send() {
  const { text, files, secret } = draft.value;
  if (!text.trim() && !files.length) return;
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  const key = [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
  outcome.set(null);
  outgoing.set([...outgoing.value, { key, text, files, secret }]);
  draft.set({ text: "", files: [] });
  deliver();
}

const mark = ({ key }, more) =>
  outgoing.set(outgoing.value.map((one) => (one.key === key ? { ...one, ...more } : one)));

const drop = ({ key }) => outgoing.set(outgoing.value.filter((one) => one.key !== key));

async function store({ key, text, files, lost }) {
  if (lost)
    throw new Error("The page was reloaded while files or a secret were on their way. Check what arrived.");
  for (const one of files) {
    one.ref ??= await (await request("files/new", { method: "POST", body: one.file })).json();
  }
  const uploaded = files.map(({ ref, file, voice }) => ({ ref, name: file.name, voice }));
  await api("chat.send", { key, text, files: uploaded, language: navigator.language });
}

let delivering = false;

/** In order, and again under the same key until it is stored or refused. */
export async function deliver() {
  if (delivering) return;
  delivering = true;
  for (let next; (next = outgoing.value.find(({ stored }) => !stored));) {
    try {
      await store(next);
      mark(next, { stored: true, problem: null });
      setTimeout(drop, HANDOVER_MS, next);
    } catch (error) {
      if (error instanceof Unreachable) {
        mark(next, { problem: "Not sent yet, since Keryx is not answering. Trying again…" });
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      } else {
        const files = [...next.files.map(({ file, voice }) => ({ file, voice })), ...draft.value.files];
        const text = [next.text, draft.value.text].filter(Boolean).join("\n");
        draft.set({ text, files, secret: next.secret || draft.value.secret });
        drop(next);
        tell(`Not sent. ${error.message}`, "bad");
      }
    }
  }
  delivering = false;
}
