"""Write cases.json: what transformers' Jinja makes of each snippet, or null for an error.

Run it in the package's folder: python testdata/cases.py
"""

import json
from pathlib import Path

from transformers.utils.chat_template_utils import _compile_jinja_template

VARIABLES = {
    "s": " Straße, ǆ'n \"ΟΔΟΣ\" 🙂\x1c\n",
    "n": [0, -7, 1.0, 1e-7, 1e16, 123456.789, 2**70, True, None],
    "d": {"z": 1, "B": [{"k": "<é>"}], "a": {}, "items": "key"},
    "people": [{"name": "bo", "age": 3}, {"name": "Al", "age": 9, "pet": {"kind": "cat"}}],
}

# One expression a line; each is printed by itself.
EXPRESSIONS = r"""
n, d, s, (1,), (), [missing]
s | upper, s | lower, s | trim, s | length, s[::-1], s[-3], s[2:5], s[99:]
'hello wORLD-x o\'a' | title, 'hello wORLD-x o\'a'.title(), 'aB c' | capitalize
s.split(), s.split(','), s.split(None, 1), 'a,b,c'.rsplit(',', 1), ' a b c '.rsplit(None, 1)
'a\r\nb\n\nc\n'.splitlines(), ''.splitlines(), ''.split(','), 'xxaxx'.strip('x'), s.lstrip(), s.rstrip('\n')
s.startswith((' S', 'x')), s.endswith('x'), s.find('🙂'), s.find('a', 5), s.rfind('q'), s.count('Ο')
'aaa'.replace('a', 'b', 2), 'ab' | replace('', '-'), '-'.join(d), '12'.isdigit(), 'ab'.removeprefix('a')
'\x41\u00e9\101\q\\' "b", '%s=%03d %.2f%%' % ('a', 7, 2.345), '%s' | format(d), '{} {k} {{'.format(1, k=n), '{0}'.format(2)
1 + 2 * 3 ** 2, 7 // -2, -7 % 3, 7 / 2, 4 / 2, 7.5 // 2, 2 ** -1, -n[1], 1_000, 1e3, true + 1
'a' ~ 1 ~ none ~ missing, 'ab' * 2, 2 * [1], [1] + [2], 'a' + 'b' | upper
1 < 2 < 2, 1 == 1.0, 1 == true, 'a' != 'A', [1, 2] < [1, 3], d == d, (1,) == [1], missing == other
'z' in d, 'ß' in s, 1.0 in n, 3 not in n, 1 in missing, not 1 in n
0 or '', 0 and 1, none or 'x', 'y' if 0, 'a' if 0 else 'b' if 1 else 'c'
d.z, d['items'], d.items() | list, d.keys() | list, d.values() | list, d.get('q'), d.get('q', 2), d.B.0.k
{}['items'] is callable, d.q is defined, none.x is undefined, n[99] is defined, s['x'] is defined
n[1:3], n[-2:], n[::3], n[5:1:-2], n[:-99], range(5)[1:] | list, range(5, 0, -2) | list, n.index(-7)
d | tojson, n | tojson, s | tojson, s | tojson(ensure_ascii=true), {1: 2, none: 3} | tojson
d | tojson(indent=2), d | tojson(indent='\t', sort_keys=true), d | tojson(separators=(',', ':')), [[]] | tojson(indent=0)
d | dictsort, d | dictsort(true), {'a': 2, 'b': 1} | dictsort(by='value'), d | dictsort(reverse=true), d | items | list
people | map(attribute='name') | join(', '), people | map(attribute='pet.kind', default='-') | list
['a', 'b'] | map('upper') | list, ['ab'] | map('replace', 'a', 'c') | first, none | map('upper') | list
people | selectattr('age', '>', 5) | list, people | rejectattr('pet') | list, n | select | list, n | reject('none') | list
people | selectattr('name', 'in', ['bo']) | list | length, 'yes' if [] | select else 'no'
people | sort(attribute='name'), [3, 1] | sort(reverse=true), ['b', 'A', 'a'] | unique | list, people | sum(attribute='age')
people | max(attribute='age'), [2, 1] | min, n | last, [] | first, n | reverse | list, 'ab' | reverse, 'ab' | list
missing | default('x'), none | default('x'), '' | d('x', true), missing | length, missing | trim, none | string
'4.7' | int, 'x' | int(3), -2.9 | int, '1e3' | float, none | float, 2.675 | round(2), 2.5 | round, 2.1 | round(0, 'ceil'), -3 | abs
'a\n\nb\n' | indent(2), 'a\n\nb' | indent('>', true, true), '<a & "b">' | e | string | length
n | select('number') | list, n | select('integer') | list, n | select('float') | list, n | select('boolean') | list
d is sequence, s is iterable, missing is sequence, none is iterable, 1 is not mapping, 1 is true, 0 is false
3 is odd, 3 is even, 9 is divisibleby 3, none is sameas none, 1 is in n, 2 is eq(2), dict(d, z=2), dict(**{'k': 1})
missing.x
missing + 1
'a' + 1
'a' + none
1 in 'a'
1 / 0
1 < 'a'
none | length
missing | tojson
n.append(1)
range(100001)
raise_exception('no')
s | nonsense
1 +
"""

TEMPLATES = [
    "a\n  {% if true %}\n  b\n  {% endif %}\nc\n",
    "a  {% if true %}  b  {%- endif -%}  \n c {{- ' d ' -}} \n e\n  {{ 1 }}\n\n",
    "  {%+ if true +%}\n a\n\t{# note #}\n {#- note -#} b {% endif %}\r\nc\rd",
    "{% raw %}\n{{ a }} {% b %}\n  {% endraw %}\nx{%- raw -%} y {%- endraw -%} z",
    "{{ {'a': {'b': 1}} }} {{ '}}' }} {{ '%}' }} { {{ 1 }}}",
    "{% for x in 'abc' %}{{ loop.index, loop.revindex0, loop.first, loop.last, loop.previtem, loop.nextitem }}{% endfor %}",
    "{% for x in 'abc' %}{{ loop.cycle(1, 2) }}{% endfor %}",
    "{% for x in n if x %}{{ loop.length }}{% else %}none{% endfor %}{% for x in [] %}{% else %}none{% endfor %}",
    "{% for x in range(9) %}{% if x is odd %}{% continue %}{% elif x > 5 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% for a, (b, c) in [(1, (2, 3))] %}{{ a, b, c }}{% endfor %}{% set a, b = 'xy' %}{{ b }}",
    "{% set x = 1 %}{% for i in range(2) %}{{ x }}{% set x = 5 %}{{ x }}{% endfor %}{{ x }}{{ i }}",
    "{% set ns = namespace(n=0) %}{% for i in range(4) %}{% set ns.n = ns.n + 1 %}{% endfor %}{{ ns.n }}",
    "{% for i in range(3) %}x{% endfor %}{% for i in range(3) %}{% if i == 2 %}y{% endif %}{% endfor %}",
    "{% macro m(a, b=a + 1, c=0) %}{{ a, b, c, late }}{% endmacro %}{% set late = 7 %}{{ m(1) }}{{ m(1, c=5) | upper }}",
    "{% macro f(n) %}{{ f(n - 1) if n }}{{ n }}{{ i }}{% endmacro %}{% for i in [3] %}{{ f(i) }}{% endfor %}",
    "{% set t | trim | upper %} a{% set inner = 1 %} {% endset %}[{{ t }}{{ inner }}]{% filter upper %}b{% endfilter %}",
    "{% generation %}a{{ 1 }}{% endgeneration %}{% if false %}{{ 1 | nonsense }}{% endif %}",
    "{{ strftime_now('%%') }}{{ strftime_now('%d %b %Y') | length }}",
    "{% macro m() %}{% endmacro %}{{ m(1) }}",
    "{% for x in none %}{% endfor %}",
    "{% set d.z = 2 %}",
    "{% if true %}",
    "{% endfor %}",
    "{% include 'other' %}",
    "{{ 'a }}",
    "{# a",
]


def render(source: str) -> str | None:
    try:
        return str(_compile_jinja_template(source).render(VARIABLES))
    except Exception:  # noqa: BLE001 - Any error is the expected outcome.
        return None


if __name__ == "__main__":
    sources = ["{{ " + line + " }}" for line in EXPRESSIONS.strip().splitlines()] + TEMPLATES
    reference = {"variables": VARIABLES, "cases": {source: render(source) for source in sources}}
    Path("testdata/cases.json").write_text(json.dumps(reference, indent=1, ensure_ascii=False) + "\n")
