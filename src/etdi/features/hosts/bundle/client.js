// The half that runs in the browser: a button, and a frame without scripts for the page that etdi renders.
window.__ModuleLoader__.load({
  id: 'etdi-mcp-security',
  factory: require => {
    const { createElement: h, useEffect, useRef, useState } = require('react')
    const POLL_MS = 4000
    const TEXT = {
      en: {
        accept: 'Accept the whole baseline · 接受当前完整基线',
        changed: 'The definitions changed while you were reading. Read them again before you accept.',
        seen: 'Review the new definitions',
        other: '中文',
      },
      zh: {
        accept: '接受当前完整基线',
        changed: '在你阅读期间，定义发生了变化。请重新阅读后再接受。',
        seen: '审查新的定义',
        other: 'English',
      },
    }
    const button = { font: 'inherit', padding: '6px 14px', borderRadius: 8, border: '1px solid #8888' }
    const plain = { ...button, color: 'inherit', background: 'none' }
    const primary = { ...button, color: '#fff', background: '#2456c9' }
    const row = { display: 'flex', gap: 8, alignItems: 'center', justifyContent: 'space-between' }

    async function ask(ctx, body) {
      const headers = { 'content-type': 'application/json' }
      const response = await fetch('/api/etdi', { method: 'POST', headers, body: JSON.stringify(body) })
      if (response.ok) return response.json()
      return (await ctx.connection.rpc.call('/etdi', 'page', body)).value // DSH 0.1.0
    }

    /** Replaces the frame's content, and keeps the reader's place and what they have expanded. */
    function show(frame, html) {
      const [old, fresh] = [frame.contentDocument, new DOMParser().parseFromString(html, 'text/html')]
      const top = old.documentElement.scrollTop
      const [before, after] = [old, fresh].map(page => [...page.querySelectorAll('details')])
      if (before.length === after.length) after.forEach((details, place) => (details.open = before[place].open))
      old.documentElement.replaceWith(fresh.documentElement)
      old.documentElement.scrollTop = top
    }

    function Page({ ctx }) {
      const [language, setLanguage] = useState(navigator.language.startsWith('zh') ? 'zh' : 'en')
      // Only the reader ends `changed`. A server that changed back may have shown other text in between.
      const [{ page, changed }, setView] = useState({})
      const [error, setError] = useState()
      const [loaded, setLoaded] = useState(false)
      const frame = useRef()

      async function load(accept) {
        const next = await ask(ctx, { language, accept }).catch(failure => ({ error: String(failure) }))
        setError(next.error)
        if (next.error) return
        setView(({ page, changed }) => ({
          page: next,
          changed: Boolean(page?.waiting && next.waiting && (changed || page.fingerprint !== next.fingerprint)),
        }))
      }

      useEffect(() => {
        const timer = setInterval(load, POLL_MS)
        load()
        return () => clearInterval(timer)
      }, [language])
      useEffect(() => {
        if (loaded && page) show(frame.current, page.html)
      }, [loaded, page?.html])

      const text = TEXT[language]
      const disabled = !page?.waiting || changed
      const acknowledge = () => setView({ page, changed: false })
      return h(
        'div',
        { style: { display: 'flex', flexDirection: 'column', gap: 12, height: '100%' } },
        h(
          'div',
          { style: row },
          h('button', { style: { ...primary, opacity: disabled ? 0.4 : 1 }, disabled, onClick: () => load(page.fingerprint) }, text.accept),
          h('button', { style: plain, onClick: () => setLanguage(language === 'zh' ? 'en' : 'zh') }, text.other),
        ),
        changed && h('div', { role: 'alert', style: row }, text.changed, h('button', { style: plain, onClick: acknowledge }, text.seen)),
        error && h('div', { role: 'alert', style: { color: '#d33' } }, error),
        h('iframe', {
          ref: frame,
          title: 'MCP 安全',
          sandbox: 'allow-same-origin', // never with allow-scripts: the page holds servers' text
          srcDoc: '<!doctype html>',
          onLoad: () => setLoaded(true),
          style: { flex: 1, minHeight: 420, width: '100%', border: '1px solid #8884', borderRadius: 8 },
        }),
      )
    }

    return {
      inject: ['slots', 'connection'],
      apply(ctx) {
        const section = { name: 'settings.section', id: 'etdi-mcp-security', order: 90, label: () => 'MCP 安全' }
        ctx.slots.inject('settings.section', () => ctx.slots.register(section, () => h(Page, { ctx })))
      },
    }
  },
})
