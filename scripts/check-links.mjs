// Checks that each relative link in the Markdown files leads to a file, and to a heading in it.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const FENCED = /^ *(`{3,}).*\n[^]*?^ *\1/gm;
const LINK = /\]\(([^\s)]+)[^)]*\)|^\[[^\]]+\]: +(\S+)/gm;

const proseOf = (page) => readFileSync(page, 'utf8').replaceAll(FENCED, '');

/** GitHub's anchors: lower case, without punctuation, and numbered when a heading repeats. */
function anchorsOf(page) {
  const anchors = new Set();
  for (const [, heading] of proseOf(page).matchAll(/^#+ +(.*)/gm)) {
    const slug = heading
      .toLowerCase()
      .replaceAll(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-');
    let anchor = slug;
    for (let count = 1; anchors.has(anchor); count++) anchor = `${slug}-${count}`;
    anchors.add(anchor);
  }
  return anchors;
}

function resolves(page, link) {
  const [path, anchor] = link.split('#').map(decodeURIComponent);
  const file = path ? join(dirname(page), path) : page;
  return existsSync(file) && (!anchor || !file.endsWith('.md') || anchorsOf(file).has(anchor));
}

const pages = execFileSync('git', ['ls-files', '-z', '-co', '--exclude-standard', '*.md'])
  .toString()
  .split('\0')
  .filter((page) => existsSync(page));
const links = pages.flatMap((page) =>
  [
    ...proseOf(page)
      .replaceAll(/`[^`\n]*`/g, '')
      .matchAll(LINK),
  ]
    .map(([, inline, reference]) => ({ page, link: inline ?? reference }))
    .filter(({ link }) => !/^[a-z]+:/i.test(link)),
);

const broken = links.filter(({ page, link }) => !resolves(page, link));
for (const { page, link } of broken) console.error(`${page}: ${link} leads nowhere`);
console.log(`${links.length} links in ${pages.length} pages, ${broken.length} broken`);
if (broken.length > 0 || links.length === 0) process.exitCode = 1;
