"""Reads a report back as a tree, with the standard library's parser."""

from dataclasses import dataclass, field
from html.parser import HTMLParser


@dataclass
class Node:
    tag: str
    attributes: dict
    children: list = field(default_factory=list)

    @property
    def classes(self):
        return self.attributes.get("class", "").split()

    @property
    def raw_text(self):
        return "".join(c if isinstance(c, str) else c.raw_text for c in self.children)

    @property
    def text(self):
        return " ".join(self.raw_text.split())

    def all(self, tag=None, look=None):
        found = []
        for child in self.children:
            if isinstance(child, Node):
                if tag in (None, child.tag) and look in (None, *child.classes):
                    found.append(child)
                found += child.all(tag, look)
        return found

    def one(self, tag=None, look=None):
        [node] = self.all(tag, look)
        return node


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Node("", {})]

    def handle_starttag(self, tag, attributes):
        node = Node(tag, dict(attributes))
        self.open[-1].children.append(node)
        if tag not in ("meta", "br"):
            self.open.append(node)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag, f"</{tag}> at {self.getpos()} closes another element"

    def handle_data(self, data):
        self.open[-1].children.append(data)


def read(html):
    parser = _Parser()
    parser.feed(html)
    parser.close()
    [root] = parser.open
    return root
