// One long-lived `etdi dsh bridge`, spoken to in JSON lines. It is started again if it dies.
import { spawn } from 'node:child_process'
import { createInterface } from 'node:readline'

const VERSION = 1
const PATIENCE_MS = 30_000 // DSH itself would wait for ever

export class Python {
  #command
  #running
  #next = 0

  constructor(command) {
    this.#command = command
  }

  /** Resolves with the answer. Rejects on any failure. */
  ask(op, body) {
    return new Promise((resolve, reject) => {
      const running = (this.#running ??= this.#start())
      const id = ++this.#next
      const line = JSON.stringify({ version: VERSION, id, op, ...body })
      const timer = setTimeout(running.end, PATIENCE_MS)
      running.waiting.set(id, reply => {
        clearTimeout(timer)
        running.waiting.delete(id)
        if (reply.value) resolve(reply.value)
        else reject(new Error(reply.error))
      })
      running.child.stdin.write(`${line}\n`)
    })
  }

  close() {
    this.#running?.child.stdin.end()
  }

  #start() {
    const [program, ...args] = this.#command
    const child = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'], windowsHide: true })
    const waiting = new Map()
    const end = () => {
      if (this.#running?.child === child) this.#running = undefined
      if (child.pid) child.kill('SIGKILL')
      for (const settle of waiting.values()) settle({ error: 'etdi is not installed, or does not answer' })
    }
    child.on('error', end).on('close', end).stdin.on('error', end)
    createInterface({ input: child.stdout }).on('line', line => {
      try {
        const reply = JSON.parse(line)
        waiting.get(reply.id)(reply)
      } catch {
        end()
      }
    })
    // Only a request's timer may keep DSH from exiting.
    for (const handle of [child, child.stdin, child.stdout]) handle.unref?.()
    return { child, waiting, end }
  }
}
