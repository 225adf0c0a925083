// The only module that talks to the server. No number loses a digit on the way in or out.

const KEY_ITEM = "memshard-api-key";

export class ApiError extends Error {
  constructor({ reason, message }) {
    super(message);
    this.reason = reason;
  }
}

// Kept for this tab only.
export const apiKey = {
  get: () => sessionStorage.getItem(KEY_ITEM) ?? "",
  set: (key) => sessionStorage.setItem(KEY_ITEM, key),
};

// Fires "unauthenticated", and "changed" after a write that the sidebar may show.
export const events = new EventTarget();
export const announce = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

const keepDigits = (isKept) => (_key, value, context) =>
  typeof value === "number" && isKept(value) ? JSON.rawJSON(context.source) : value;

// An integer too large for a Number stays as its text, which JSON.stringify writes back.
export const parse = (text) =>
  JSON.parse(
    text,
    keepDigits((number) => Math.abs(number) > Number.MAX_SAFE_INTEGER),
  );

// The same for every number, so that 1.0 does not become 1.
export const parseVerbatim = (text) =>
  JSON.parse(
    text,
    keepDigits(() => true),
  );

export async function call(operation, request = {}, read = parse) {
  const headers = { "Content-Type": "application/json" };
  if (apiKey.get()) headers.Authorization = `Bearer ${apiKey.get()}`;
  let response;
  try {
    const body = JSON.stringify(request);
    response = await fetch(`v1/${operation}`, { method: "POST", headers, body });
  } catch {
    throw new ApiError({ reason: "UNAVAILABLE", message: "The server cannot be reached." });
  }
  if (response.ok) return read(await response.text());
  // A proxy in between answers in its own way.
  const unknown = { error: { reason: "INTERNAL", message: `HTTP status ${response.status}` } };
  const error = new ApiError((await response.json().catch(() => unknown)).error ?? unknown.error);
  if (error.reason === "UNAUTHENTICATED") announce("unauthenticated", error);
  throw error;
}

export async function* pages(operation, field, request, read = parse) {
  let page_token = "";
  do {
    const reply = await call(operation, { ...request, page_token }, read);
    page_token = reply.next_page_token;
    // A page may be empty before the end.
    if (reply[field].length || !page_token) yield { items: reply[field], more: !!page_token };
  } while (page_token);
}

export async function atMost(count, operation, field, request) {
  const found = [];
  for await (const page of pages(operation, field, { page_size: count, ...request })) {
    found.push(...page.items);
    if (found.length >= count) {
      return { items: found.slice(0, count), more: page.more || found.length > count };
    }
  }
  return { items: found, more: false };
}
