// The half that runs in DSH's host process. It decides nothing: it tells etdi what it sees, and obeys.
import { randomUUID } from 'node:crypto'
import { Python } from './python.js'

export const name = 'etdi-mcp-security'
export const inject = ['tools', 'loader']

const CLIENT = '@deepseek-ai/dsh-mcp-client'
const POLL_MS = 5000
const CHANGED = 'etdi blocked this call (BASELINE_DRIFT). The MCP tools changed while it waited. Ask the user what to do.'

const covered = tool => tool.startsWith('mcp__')
const unchecked = cause => `etdi blocked this call (GATEWAY_ERROR). It could not be checked: ${cause}. Tell the user.`
// DSH runs the tool after a denial that has no reason.
const deny = reason => ({ kind: 'deny', reason: String(reason || unchecked('no reason was given')) })

function emptyResult(definition) {
  try {
    return String(definition.output.render({}, { content: [] })[0].text)
  } catch {
    return ''
  }
}

/** The MCP servers that DSH has started, and their tools: those of all agents, and this agent's own. */
function registry(ctx, agent) {
  const rows = [...ctx.loader.entries()]
    .filter(entry => entry.options.name === CLIENT && entry.fiber?.config)
    .map(({ fiber: { config } }) => ({ server: config.serverName, command: config.command, args: config.args }))
  const tools = new Map()
  for (const scope of [undefined, agent]) {
    for (const { name, description, parameters } of ctx.tools.schemas(scope).filter(tool => covered(tool.name))) {
      const definition = ctx.tools.get(name, scope)
      const output = definition?.output?.schema?.properties?.structuredContent
      tools.set(name, { name, description, parameters, output, empty: emptyResult(definition) })
    }
  }
  return { rows, tools: [...tools.values()] }
}

export function apply(ctx, config) {
  const python = new Python(config.command)
  const cleared = new WeakMap()
  const about = exec => ({ registry: registry(ctx, exec.agent), tool: exec.name, arguments: exec.arguments })

  async function preExecute(exec, next) {
    const others = await next()
    if (!covered(exec.name)) return others
    if (others.kind !== 'allow' && others.kind !== 'ask') return { ...others, ...deny(others.reason) }
    try {
      const [call, facts] = [randomUUID(), about(exec)]
      const seen = JSON.stringify(facts)
      const { kind, reason } = await python.ask('check', { call, ...facts })
      if (kind !== 'allow' && kind !== 'ask') return deny(reason)
      cleared.set(exec, { call, seen, changed: false })
      return kind === 'ask' ? { kind, reason: [reason, others.reason].filter(Boolean).join('\n') } : others
    } catch (error) {
      return deny(unchecked(error.message))
    }
  }

  // Runs after the approval, and even where another listener has cut the chain short.
  function guard(exec) {
    if (!covered(exec.name)) return undefined
    const state = cleared.get(exec)
    if (!state) return unchecked('another plugin kept it from etdi')
    state.changed = state.seen !== JSON.stringify(about(exec))
    return state.changed ? CHANGED : undefined
  }

  // DSH gets here only with the user's approval, where one was asked for.
  async function execute(exec, next) {
    if (!covered(exec.name)) return next()
    const { kind, reason } = await python
      .ask('dispatch', { call: cleared.get(exec)?.call, ...about(exec) })
      .catch(error => deny(unchecked(error.message)))
    const refusal = kind === 'allow' ? guard(exec) : deny(reason).reason
    if (refusal) throw new Error(refusal)
    return next()
  }

  // A failure here changes no decision, and the next call or page shows it.
  const tell = (op, body) => python.ask(op, body).catch(() => {})
  const observe = () => tell('observe', { registry: registry(ctx) })

  ctx.on('tools/pre-execute', preExecute, { prepend: true })
  ctx.tools.guard(guard)
  ctx.on('tools/execute', execute)
  ctx.on('tools/result', (exec, result) => {
    const state = cleared.get(exec)
    if (state) tell('result', { call: state.call, changed: state.changed, failed: Boolean(result.isError) })
  })
  ctx.effect(() => {
    const timer = setInterval(observe, POLL_MS).unref()
    observe()
    return () => {
      clearInterval(timer)
      python.close()
    }
  })

  function page({ language, accept }) {
    const body = { registry: registry(ctx), language: language === 'zh' ? 'zh' : 'en' }
    const answer = accept ? python.ask('accept', { ...body, fingerprint: String(accept) }) : python.ask('page', body)
    return answer.catch(error => ({ error: error.message }))
  }

  ctx.inject(['connection'], ({ connection }) => {
    if (connection.fetch) {
      const fetch = async request => Response.json(await page(await request.json()))
      connection.fetch.register({ path: '/api/etdi', methods: ['POST'], requestBody: 'buffered', fetch })
    } else {
      // DSH 0.1.0
      connection.rpc.handle('/etdi', async (_method, body) => ({ ok: true, value: await page(body) }), { authority: 'loopback' })
    }
  })
  ctx.provide('etdiGate', {}) // `agent-loop` waits for this, so it comes last
}
