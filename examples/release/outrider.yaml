# A release that asks people five times. Two build farms race, and the canary is left to soak.
workflows:
  release:
    terminal: [RELEASED, REJECTED]
    stages:
      PROPOSED:
        - {approval: "Build this release?", next: [BUILDING, REJECTED]}
      BUILDING:
        - {parallel: [fast-farm, slow-farm], join: first, next: BUILT}
      BUILT:
        - {approval: "Deploy to staging?", next: [STAGING, REJECTED]}
      STAGING:
        - {target: deployer, next: STAGED}
      STAGED:
        - {approval: "Has staging passed its review?", next: [REVIEWED, BUILDING, REJECTED]}
      REVIEWED:
        - {approval: "Deploy the canary?", next: [CANARY, REJECTED]}
      CANARY:
        - {target: deployer, next: SOAKING}
      SOAKING:
        - {delay: 3s, goto: SOAKED}
      SOAKED:
        - {approval: "Release to production?", next: [PRODUCTION, REJECTED], deadline: 2d, default: REJECTED}
      PRODUCTION:
        - {target: deployer, next: RELEASED}
