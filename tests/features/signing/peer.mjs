// A second implementation of docs/signature-format.md, on node:crypto alone.
// It reads one job as JSON on stdin: {hash: [tool as text]}, {sign: tool, alg} or {verify: [{key, tool}]}.
import { constants, createHash, createPublicKey, generateKeyPairSync, sign, verify } from "node:crypto";

const ALGORITHMS = {
  ES256: { make: ["ec", { namedCurve: "P-256" }], hash: "sha256", options: { dsaEncoding: "ieee-p1363" } },
  ES384: { make: ["ec", { namedCurve: "P-384" }], hash: "sha384", options: { dsaEncoding: "ieee-p1363" } },
  PS256: {
    make: ["rsa", { modulusLength: 2048 }],
    hash: "sha256",
    options: { padding: constants.RSA_PKCS1_PSS_PADDING, saltLength: 32 },
  },
  Ed25519: { make: ["ed25519"], hash: null, options: {} },
};
const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const keep = (object, wanted) => Object.fromEntries(Object.entries(object).filter(wanted));
const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
const decode = (text) => JSON.parse(Buffer.from(text, "base64url"));

function canonical(value) {
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (!isObject(value)) return JSON.stringify(value);
  const members = Object.keys(value).sort().map((key) => `${JSON.stringify(key)}:${canonical(value[key])}`);
  return `{${members.join(",")}}`;
}

const digest = (value) => createHash("sha256").update(canonical(value)).digest("base64url");

function contentHash(tool) {
  const signed = keep(tool, ([key, value]) => value !== null && key !== "execution");
  if (isObject(signed._meta)) {
    signed._meta = keep(signed._meta, ([key]) => !key.startsWith("etdi/"));
    if (Object.keys(signed._meta).length === 0) delete signed._meta;
  }
  return `sha256-${digest(signed)}`;
}

const thumbprint = (jwk) => digest(keep(jwk, ([key]) => ["crv", "e", "kty", "n", "x", "y"].includes(key)));
const NO_TEXT = `sha256-${digest({ instructions: null, prompts: [] })}`;

function signTool(tool, alg) {
  const { make, hash, options } = ALGORITHMS[alg];
  const { publicKey, privateKey } = generateKeyPairSync(...make);
  const key = publicKey.export({ format: "jwk" });
  const claims = {
    iss: "node.example",
    sub: tool.name,
    version: "1.0.0",
    content_hash: contentHash(tool),
    server_hash: NO_TEXT,
    permissions: [],
    iat: Math.floor(Date.now() / 1000),
  };
  const message = `${encode({ typ: "etdi-tool+jwt", alg, kid: thumbprint(key) })}.${encode(claims)}`;
  const proof = sign(hash, Buffer.from(message), { key: privateKey, ...options }).toString("base64url");
  return { key, tool: { ...tool, _meta: { ...tool._meta, "etdi/signature": `${message}.${proof}` } } };
}

function verifyTool({ key, tool }) {
  const [head, payload, proof] = tool._meta["etdi/signature"].split(".");
  const [header, claims, { hash, options }] = [decode(head), decode(payload), ALGORITHMS[key.alg]];
  const publicKey = { key: createPublicKey({ key, format: "jwk" }), ...options };
  return (
    header.typ === "etdi-tool+jwt" &&
    header.alg === key.alg &&
    header.kid === thumbprint(key) &&
    verify(hash, Buffer.from(`${head}.${payload}`), publicKey, Buffer.from(proof, "base64url")) &&
    claims.content_hash === contentHash(tool) &&
    (claims.server_hash ?? NO_TEXT) === NO_TEXT
  );
}

const chunks = [];
for await (const chunk of process.stdin) chunks.push(chunk);
const job = JSON.parse(Buffer.concat(chunks));
const answer =
  job.hash?.map((text) => contentHash(JSON.parse(text))) ?? job.verify?.map(verifyTool) ?? signTool(job.sign, job.alg);
console.log(JSON.stringify(answer));
