apiVersion: v1
kind: ServiceAccount
metadata: {name: master, namespace: sandward}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: sandward-master, namespace: sandward-sandboxes}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create, get, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [sandward-none, sandward-open]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sandward-master, namespace: sandward-sandboxes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sandward-master}
subjects: [{kind: ServiceAccount, name: master, namespace: sandward}]
