collect = print
