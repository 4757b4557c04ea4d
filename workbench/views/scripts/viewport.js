// Without this tag, which Panel's bare page lacks, a phone lays the page out for a desk and shrinks it.

export default () => {
  const tag = {name: "viewport", content: "width=device-width, initial-scale=1"}
  document.head.append(Object.assign(document.createElement("meta"), tag))
}
