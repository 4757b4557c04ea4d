// The body of a callback: saves the file that the server has put in the tags.

const [name, base64] = cb_obj.tags
const text = atob(base64)
const bytes = new Uint8Array(text.length)
for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index)
const link = document.createElement("a")
link.href = URL.createObjectURL(new Blob([bytes]))
link.download = name
link.click()
setTimeout(() => URL.revokeObjectURL(link.href), 60000)
