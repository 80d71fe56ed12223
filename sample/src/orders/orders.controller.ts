import {
  Body,
  Controller,
  Get,
  NotFoundException,
  Param,
  ParseIntPipe,
  Post,
} from '@nestjs/common';
import { PlaceOrderDto } from './orders.dto.js';
import { OrdersService } from './orders.service.js';

@Controller('orders')
export class OrdersController {
  constructor(private readonly orders: OrdersService) {}

  @Get(':id')
  async findOne(@Param('id', ParseIntPipe) id: number) {
    const order = Number.isSafeInteger(id) && (await this.orders.findOne(id));
    if (!order) throw new NotFoundException(`There is no order ${id}`);
    return order;
  }

  @Post()
  place(@Body() order: PlaceOrderDto) {
    return this.orders.place(order);
  }
}
