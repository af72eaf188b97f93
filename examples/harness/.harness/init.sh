#!/bin/sh
sh saludo | grep -q .
