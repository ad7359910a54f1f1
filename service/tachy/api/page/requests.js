// Requests to the server, and how they fail. Addresses are relative, so they work under a proxy's prefix.

const PATIENCE_MS = 30_000;
const GATEWAY_FAILURES = [502, 503, 504];

let key = "";

export const hasKey = () => key !== "";
export const setKey = (value) => (key = value);

// The server, or a proxy, said no.
export class Refused extends Error {
  constructor(message, status = null, code = null) {
    super(message);
    Object.assign(this, { status, code });
  }
}

// No answer came, or it broke off.
export class Unreachable extends Error {
  constructor(message = "The server cannot be reached.") {
    super(message);
  }
}

export function authorization() {
  // A key is printable ASCII. A header could not carry the rest, such as a curly quote, to be turned down.
  return key ? { Authorization: `Bearer ${/^[!-~]+$/.test(key) ? key : "not a key"}` } : {};
}

export function failureOf(status, text) {
  let body = null;
  try {
    body = JSON.parse(text);
  } catch {
    if (GATEWAY_FAILURES.includes(status)) return new Unreachable();
  }
  const fromProxy = status === 413 ? "A proxy in front of the server takes no file this large." : null;
  const message = body?.error?.message ?? body?.err_msg ?? fromProxy ?? `The server answered ${status}.`;
  return new Refused(message, status, body?.error?.code ?? body?.status);
}

// Resolves to the answer's text. With a `body`, it is a POST of that as JSON.
export async function ask(path, body) {
  const options = { headers: authorization(), cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) };
  if (body) {
    Object.assign(options, { method: "POST", body: JSON.stringify(body) });
    options.headers["Content-Type"] = "application/json";
  }
  let response, text;
  try {
    response = await fetch(path, options);
    text = await response.text();
  } catch {
    throw new Unreachable();
  }
  if (!response.ok) throw failureOf(response.status, text);
  return text;
}

export const askJson = async (path, body) => JSON.parse(await ask(path, body));
