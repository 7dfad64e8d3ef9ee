global: {region: nowhere}
tags: {extras: false}
size: 1
text: "for {{ .Release.Name }}"
labels: {team: shop, tier: web}
first: {colour: red}
second: {enabled: false}
