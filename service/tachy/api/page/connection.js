// Whether the server will take work, and what its model has. While it will not, it is asked again and again.

import { changed } from "./changes.js";
import { Refused, askJson, hasKey } from "./requests.js";

const RETRY_MS = 2000;

export const connection = {
  state: "connecting", // Or ready, starting, down, locked (no key was given) or wrongKey.
  model: null,
  reason: "",
};

let latest = null;
let retry = null;
const waiters = [];

// Resolves to whether the server is ready now.
export async function checkConnection() {
  clearTimeout(retry);
  const mine = (latest = probe());
  let found = await mine;
  // An answer about an earlier key must not stand for the present one.
  for (let awaited = mine; awaited !== latest; found = await awaited) awaited = latest;
  Object.assign(connection, found);
  clearTimeout(retry);
  if (found.state === "ready") waiters.splice(0).forEach((resume) => resume());
  else if (found.state === "down" || found.state === "starting")
    retry = setTimeout(checkConnection, RETRY_MS);
  changed();
  return found.state === "ready";
}

export function whenReady() {
  return connection.state === "ready" ? Promise.resolve() : new Promise((resume) => waiters.push(resume));
}

async function probe() {
  const keyed = hasKey();
  try {
    const [model] = (await askJson("v1/models")).data;
    await askJson("health"); // A server that is shutting down still names its model.
    return { state: "ready", model, reason: "" };
  } catch (error) {
    if (error.status === 401) return { state: keyed ? "wrongKey" : "locked", reason: "" };
    if (error.code === "starting") return { state: "starting", reason: "" };
    return { state: "down", reason: error instanceof Refused && error.status !== 503 ? error.message : "" };
  }
}
