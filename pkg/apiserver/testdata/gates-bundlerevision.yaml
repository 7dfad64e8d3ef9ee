apiVersion: federation.flotilla.dev/v1alpha1
kind: BundleRevision
metadata: {name: web-2, namespace: shop}
revision: 2
content: {}
author: ann
changeCause: a fix
