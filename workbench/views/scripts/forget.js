// Lets the browser free the charts that a page has replaced, so that it can stay open for weeks.
// Bokeh 3.9 holds on to them in two ways.

const INTERVAL_MS = 20_000

export default () => {
  // It keeps every model that it was sent until it next makes a patch, which a page that is only watched never does.
  setInterval(() => Bokeh.documents[0].create_json_patch([]), INTERVAL_MS)
  // Each plot listens here for good, only so as to be redrawn more sharply after a pinch.
  visualViewport.addEventListener = () => {}
}
