// `stand_in.mjs BUNDLE COMMAND...` takes one step for each line of JSON, calling the Bundle in DSH's order.
import { createInterface } from 'node:readline'
import { pathToFileURL } from 'node:url'

const [bundle, ...command] = process.argv.slice(2)
const hooks = {}
let step = { rows: [], tools: [] }

const render = name => () => [{ text: `(${step.tools.find(tool => tool.name === name).raw} returned no model-visible content)` }]
const { apply } = await import(pathToFileURL(bundle))
apply(
  {
    loader: { entries: () => step.rows.map(config => ({ options: { name: '@deepseek-ai/dsh-mcp-client' }, fiber: { config } })) },
    tools: {
      schemas: () => step.tools.map(({ name, description }) => ({ name, description, parameters: { type: 'object' } })),
      get: name => ({ output: { render: render(name) } }),
      guard: guard => (hooks.guard = guard),
    },
    on: (event, listener) => (hooks[event] = listener),
    effect: start => (hooks.stop = start()),
    inject: (_services, use) => use({ connection: { fetch: { register: route => (hooks.page = route.fetch) } } }),
    provide() {},
  },
  { command },
)

async function call() {
  const [exec, allow] = [{ name: step.call, arguments: {} }, { kind: 'allow' }]
  const decision = step.skip_listener ? allow : await hooks['tools/pre-execute'](exec, async () => step.others ?? allow)
  const asked = decision.kind === 'ask' ? decision.reason : undefined
  step.tools = step.meanwhile ?? step.tools
  let refused = decision.kind === 'deny' ? decision.reason : (step.answer ?? hooks.guard(exec))
  refused ??= await hooks['tools/execute'](exec, async () => undefined).catch(error => error.message)
  if (!step.keep_open) hooks['tools/result'](exec, { isError: Boolean(refused) })
  return { asked, refused }
}

for await (const line of createInterface({ input: process.stdin })) {
  step = JSON.parse(line)
  const answer = step.page ? await (await hooks.page({ json: () => step.page })).json() : await call()
  console.log(JSON.stringify(answer))
}
hooks.stop()
