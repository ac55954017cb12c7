// Requests to the server. The secret is kept in session storage, which no other port can read.

const ARRAYS = { int32: Int32Array, float32: Float32Array, float64: Float64Array };

function takeSecret() {
  if (!location.hash) return;
  sessionStorage.setItem("secret", location.hash.slice(1));
  history.replaceState(null, "", location.pathname);
}
takeSecret();
addEventListener("hashchange", takeSecret);

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function request(path, body) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("secret")}`, "Content-Type": "application/json" };
  let response, content;
  try {
    response = await fetch(path, { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) });
    content = await response.arrayBuffer();
  } catch {
    throw new Refusal("the server does not answer; see that `flametwin explore` and any SSH tunnel still run", 0);
  }
  if (response.ok) return content;
  const detail = response.status === 500 ? "the server failed; its terminal says why" : parse(content).detail;
  throw new Refusal(detail, response.status);
}

const parse = (bytes) => JSON.parse(new TextDecoder().decode(bytes));

export const get = async (path) => parse(await request(path));

/** A frame's facts, with its arrays beside them. */
export async function getFrame(controls) {
  const buffer = await request("page/frame", controls);
  let offset = 8 + new DataView(buffer).getUint32(0, true);
  const frame = parse(buffer.slice(8, offset));
  for (const [name, type, length] of frame.arrays) {
    frame[name] = new ARRAYS[type](buffer, offset, length);
    offset += frame[name].byteLength;
  }
  return frame;
}
