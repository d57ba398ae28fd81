defaults: [ant, _self_]
id: Ant-v4
