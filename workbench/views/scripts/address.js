// The body of a callback: puts the page's choices in the address bar. Panel's own Location would add an
// entry to the browser's history at every step of the timeline.

const [query] = cb_obj.tags
history.replaceState(null, "", location.pathname + (query && `?${query}`))
