"use strict"
const byId = (id) => document.getElementById(id)
const steps = [...document.querySelectorAll(".step")]
const outerOf = (step) => step.parentElement.closest(".step")
let texts

function filter() {
  texts ??= steps.map((step) => step.firstElementChild.textContent.toLowerCase())
  const words = byId("words").value.toLowerCase().split(/\s+/).filter(Boolean)
  const tag = document.querySelector("[name=only]:checked").value
  const active = words.length > 0 || tag !== ""
  const worded = new Set()
  const shown = new Set()
  let found = 0
  steps.forEach((step, index) => {
    // Words in a prompt or a title bring everything that came of it.
    const own = words.every((word) => texts[index].includes(word))
    if (!own && !worded.has(outerOf(step))) return
    worded.add(step)
    if (tag && !step.dataset.tags?.split(" ").includes(tag)) return
    if (own || tag) found += 1
    for (let outer = step; outer && !shown.has(outer); outer = outerOf(outer)) shown.add(outer)
  })
  for (const step of steps) {
    step.hidden = !shown.has(step)
    if (active && shown.size <= 3000 && step.matches(".turn")) step.open = true
  }
  document.body.classList.toggle("filtered", active)
  byId("found").value = active ? `${found} ${found === 1 ? "match" : "matches"}` : ""
}

function switchTheme() {
  const root = document.documentElement
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches
  root.dataset.theme = dark ? "light" : "dark"
}

byId("filter").addEventListener("input", filter)
byId("theme").addEventListener("click", switchTheme)
// The page is whole without this script, so it shows these controls only once they work.
byId("filter").hidden = byId("theme").hidden = false
